import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.tools import ROOT

NOBODY = 65534


class User(NamedTuple):
    home: Path
    popen: dict  # makes a process theirs

    def gdbext(self, *arguments):
        return subprocess.run(
            [
                shutil.which("python3", path="/usr/bin") or sys.executable,
                "-m",
                "gdbext",
                *map(str, arguments),
            ],
            env={"PATH": "/usr/bin:/bin", "GDBEXT_DEBUG": "1"},
            cwd=self.home,
            capture_output=True,
            text=True,
            **self.popen,
        )


@pytest.fixture
def ordinary_user():
    """Not root, with a copy of gdbext that they may read."""
    with tempfile.TemporaryDirectory() as home:
        shutil.copytree(ROOT / "gdbext", f"{home}/gdbext")
        if os.getuid():
            yield User(Path(home), {})
        else:
            os.chown(home, NOBODY, NOBODY)
            yield User(Path(home), {"user": NOBODY, "group": NOBODY, "extra_groups": []})
