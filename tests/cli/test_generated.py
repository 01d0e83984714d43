"""The files that `make generate` writes from the tables of fields in common/api."""

from dataclasses import replace

import pytest
import yaml

from common.api.fields.model import Field, choice, duration, integer, text
from common.api.fields.spec import SPEC
from tests.harness.paths import BUILD, ROOT
from tools.generate import cpp, crd, reference
from tools.generate.spec import spec_files
from tools.generate.status import status_files
from tools.generate.text import SPEC_TABLE, fill_regions, stale

FILES = spec_files(ROOT)


def with_field(field):
    return replace(SPEC, entries=[*SPEC.entries, field])


def test_no_file_is_stale_against_the_specs_table():
    assert stale(ROOT, FILES) == [], f"make the change in {SPEC_TABLE}, and run `make generate`"


def test_no_crd_is_stale_against_the_status_table():
    files = status_files(ROOT, BUILD / "bin/status-schemas")
    assert sorted(files) == ["crds/streamapps.yaml", "crds/streamsnapshots.yaml"]
    assert stale(ROOT, files) == [], "make the change in common/api/status.cc, and run `make generate`"


@pytest.mark.parametrize("edited", FILES)
def test_an_edit_to_generated_text_is_noticed(tmp_path, edited):
    for path, content in FILES.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(content)
    lines = FILES[edited].splitlines(keepends=True)
    first_mark = next(number for number, line in enumerate(lines) if "make generate" in line)
    lines.insert(first_mark + 1, "by hand\n")
    (tmp_path / edited).write_text("".join(lines))
    assert stale(tmp_path, spec_files(tmp_path)) == [edited]


def test_one_row_gives_the_type_the_parser_the_schema_and_the_reference():
    spec = with_field(Field("napTime", duration("1s", "1h"), "A [nap](naps.md).", default="20m", section="workers"))
    assert "  // A nap.\n  Millis nap_time_ms = 1'200'000;\n" in cpp.spec_types(spec, {})
    assert """out.nap_time_ms = reader.duration(map.find("napTime"), 1000, 3'600'000)""" in cpp.spec_reader(spec, [])
    assert crd.properties(spec)["napTime"] == {
        "type": "string",
        "description": "A nap (docs/naps.md). A duration, 1s to 1h. By default `20m`.",
    }
    assert "| `napTime` | duration, 1s to 1h | `20m` | A [nap](naps.md). |" in reference.field_tables(spec)["workers"]


@pytest.mark.parametrize(
    ("kind", "default"), [(integer(1, 8), 0), (duration("1s", "1m"), "2m"), (choice("Size", "small"), "large")]
)
def test_a_default_must_be_a_value_of_its_field(kind, default):
    with pytest.raises(ValueError, match=f"the default {default}"):
        cpp.spec_types(with_field(Field("extra", kind, "More.", default=default)), {})


def test_a_long_line_is_not_broken_inside_a_string():
    example = ", ".join(["word"] * 30)
    assert f'"{example}"' in cpp.spec_reader(with_field(Field("extra", text(), "More.", required=example)), [])


def test_a_field_cannot_be_left_out_of_the_reference():
    with pytest.raises(ValueError, match="extra needs the section"):
        reference.field_tables(with_field(Field("extra", text(), "More.")))
    tables = reference.field_tables(with_field(Field("extra", text(), "More.", section="nowhere")))
    with pytest.raises(ValueError, match="nowhere"):
        fill_regions(FILES["docs/manifest.md"], SPEC_TABLE, tables | {"client-settings": ""})


def test_a_policys_defaults_have_the_schemas_of_the_apps_fields():
    policy = yaml.safe_load((ROOT / "crds/streamapppolicies.yaml").read_text())
    spec = policy["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    in_app = crd.properties(SPEC)
    for name, schema in spec["properties"]["defaults"]["properties"].items():
        assert (schema | {"description": ""}).items() <= (in_app[name] | {"description": ""}).items(), name
