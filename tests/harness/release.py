"""The last release, for comparisons and upgrades."""

import subprocess
from functools import cache
from pathlib import Path

from tests.harness.paths import TOOLS


@cache
def released_millrace() -> Path:
    """The first call on a machine builds it, which takes minutes unless ccache has its files."""
    printed = subprocess.run([TOOLS / "build-released"], check=True, stdout=subprocess.PIPE, text=True).stdout
    return Path(printed.strip())
