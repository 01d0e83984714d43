"""The schemas of `status` in the CRDs. Their table is C++, in common/api/status.cc, so a program must print them."""

import json
import subprocess
from pathlib import Path

from tools.generate.crd import to_yaml
from tools.generate.text import fill_regions


def status_files(root: Path, program: Path) -> dict[str, str]:
    """What each CRD should hold, by its path under `root`. `program` is built from status_schemas.cc."""
    schemas = json.loads(subprocess.run([program], stdout=subprocess.PIPE, check=True).stdout)
    return {
        path: fill_regions((root / path).read_text(), "common/api/status.cc", {"status": to_yaml(schema)})
        for path, schema in schemas.items()
    }
