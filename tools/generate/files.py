"""Which files the tables of common/api/fields give."""

from pathlib import Path

from common.api.fields.spec import CLIENT_SETTINGS, CONSTANTS, SPEC
from tools.generate import cpp, crd, reference
from tools.generate.text import fill_regions


def generated_files(root: Path) -> dict[str, str]:
    """What each file should hold, by its path under `root`. The CRD and the reference are generated only in part."""
    regions = {
        "crds/streamapps.yaml": {"spec": crd.properties_yaml(SPEC)},
        "docs/manifest.md": reference.field_tables(SPEC)
        | {"client-settings": reference.client_settings_table(CLIENT_SETTINGS)},
    }
    return {
        "common/api/spec_types.h": cpp.spec_types(SPEC, CONSTANTS),
        "common/api/spec_reader.h": cpp.spec_reader_header(SPEC),
        "common/api/spec_reader.cc": cpp.spec_reader(SPEC, CLIENT_SETTINGS),
    } | {path: fill_regions((root / path).read_text(), filling) for path, filling in regions.items()}


def stale_files(root: Path) -> dict[str, str]:
    """Those that are missing or hold something else."""
    return {
        path: text
        for path, text in generated_files(root).items()
        if not (root / path).exists() or (root / path).read_text() != text
    }
