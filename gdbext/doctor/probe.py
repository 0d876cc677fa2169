"""A script for gdb, whose Python is not the launcher's. `answer` says what works there."""

import json

from gdbext.base import optional_packages
from gdbext.base.locations import OPTIONAL_PACKAGES

MARK = "gdbext-probe: "


def _kernel_problem() -> str:
    try:
        from gdbext.heap.kernel import native
    except ImportError as error:  # a Python built without ctypes
        return str(error)
    return native.problem()


def answer(debug_folders: str) -> None:
    loaded = {name: optional_packages.load(name) for name in OPTIONAL_PACKAGES}
    found = {
        "kernel_problem": _kernel_problem(),
        "packages": {name: getattr(module, "__version__", "?") for name, module in loaded.items() if module},
        "debug_folders": debug_folders.split(":"),
    }
    print(MARK + json.dumps(found))
