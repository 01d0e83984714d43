"""Where the programs and the outside test data are."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("MILLRACE_BUILD", "build")
MILLRACE = ROOT / os.environ.get("MILLRACE_PROGRAM", BUILD / "bin/millrace")
TOOLS = ROOT / "tools"
TOOLCHAIN = Path(os.environ.get("MILLRACE_TOOLCHAIN", Path.home() / ".cache/millrace/toolchain"))
SHARED = ROOT.parent / "shared"


def shared(name: str) -> Path:
    """A file or folder of the outside data. Where it is absent the calling test skips, or in CI fails."""
    path = SHARED / name
    if not path.exists():
        reason = f"the test data ../shared/{name} is not beside this clone"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return path
