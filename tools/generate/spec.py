"""Which files the table of the spec's fields gives."""

from pathlib import Path

from common.api.fields.spec import CLIENT_SETTINGS, CONSTANTS, SPEC
from tools.generate import cpp, crd, reference
from tools.generate.text import SPEC_TABLE, fill_regions


def spec_files(root: Path) -> dict[str, str]:
    """What each file should hold, by its path under `root`. The CRD and the reference are generated only in part."""
    regions = {
        "crds/streamapps.yaml": {"spec": crd.to_yaml(crd.properties(SPEC))},
        "docs/manifest.md": reference.field_tables(SPEC)
        | {"client-settings": reference.client_settings_table(CLIENT_SETTINGS)},
    }
    return {
        "common/api/spec_types.h": cpp.spec_types(SPEC, CONSTANTS),
        "common/api/spec_reader.h": cpp.spec_reader_header(SPEC),
        "common/api/spec_reader.cc": cpp.spec_reader(SPEC, CLIENT_SETTINGS),
    } | {path: fill_regions((root / path).read_text(), SPEC_TABLE, each) for path, each in regions.items()}
