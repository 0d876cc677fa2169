"""Where gdb looks for the separate debug info of an object file."""

import os
from typing import List

from gdbext.elf.reader import Elf

SYSTEM_FOLDER = "/usr/lib/debug"


def places(path: str, module: Elf, debug_folder: str = SYSTEM_FOLDER) -> List[str]:
    """By build id first, if it has one."""
    build_id, link = module.build_id(), module.section(".gnu_debuglink")
    found = [f"{debug_folder}/.build-id/{build_id[:2]}/{build_id[2:]}.debug"] if build_id else []
    if link:
        folder, name = os.path.dirname(path), os.fsdecode(module.contents(link).partition(b"\0")[0])
        found += [f"{folder}/{name}", f"{folder}/.debug/{name}", f"{debug_folder}{folder}/{name}"]
    return found
