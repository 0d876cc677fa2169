"""Where gdbext's own files and gdb are, and how to run gdb so that it finds them."""

import importlib.util
import os
import shlex
import shutil
from typing import Dict, Optional

from gdbext.base.errors import UsageError

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
LOADER = os.path.join(PACKAGE, "init.py")
OPTIONAL_PACKAGES = ("tabulate", "pygments")
# Set by the launcher to the folders where its own Python finds them.
FOLDERS_VARIABLE = "GDBEXT_PACKAGES"


def launcher() -> str:
    """What to type in a shell. A bare clone has no `gdbext` on the path."""
    if shutil.which("gdbext"):
        return "gdbext"
    return f"PYTHONPATH={shlex.quote(os.path.dirname(PACKAGE))} python3 -m gdbext"


def find_gdb(chosen: Optional[str]) -> str:
    name = chosen or os.environ.get("GDBEXT_GDB") or "gdb"
    path = shutil.which(name)
    if path is None:
        raise UsageError(f"cannot find {name}", "Install the gdb package (8.2 or newer), or give --gdb PATH.")
    return path


def gdb_environment() -> Dict[str, str]:
    # These are meant for the user's Python, and would break gdb's.
    environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONHOME", "PYTHONPATH")}
    environment[FOLDERS_VARIABLE] = os.pathsep.join(filter(None, map(_folder_of, OPTIONAL_PACKAGES)))
    return environment


def _folder_of(package: str) -> Optional[str]:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        return None
    folder = os.path.dirname(spec.origin)
    return os.path.dirname(folder) if spec.submodule_search_locations else folder
