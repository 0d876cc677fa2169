"""A script for gdb, whose Python is not the launcher's. `answer` says what works there."""

import json
from typing import Dict, List, NamedTuple

from gdbext.base import optional_packages
from gdbext.base.locations import OPTIONAL_PACKAGES

MARK = "gdbext-probe: "


class Answer(NamedTuple):
    kernel_problem: str
    packages: Dict[str, str]  # the version of each that loads
    debug_folders: List[str]


def _kernel_problem() -> str:
    try:
        from gdbext.heap.kernel import native
    except ImportError as error:  # a Python built without ctypes
        return str(error)
    return native.problem()


def answer(debug_folders: str) -> None:
    loaded = {name: optional_packages.load(name) for name in OPTIONAL_PACKAGES}
    versions = {name: getattr(module, "__version__", "?") for name, module in loaded.items() if module}
    print(MARK + json.dumps(Answer(_kernel_problem(), versions, debug_folders.split(":"))))
