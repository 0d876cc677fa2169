"""A Target from a core or a stopped process. A debugger adds types and stacks, but is not needed."""

from typing import List, Optional

from gdbext.cdata.memory import Memory, Region
from gdbext.cdata.type_source import TypeSource
from gdbext.elf.core import AT_PHDR, CoreFile, CoreMemory, parse_auxv, undeleted
from gdbext.elf.modules import Locator, Modules
from gdbext.elf.reader import Buffer
from gdbext.linux import procfs
from gdbext.target.debugger import Debugger
from gdbext.target.target import Target


def _at_its_path(region: Region) -> List[str]:
    return [undeleted(region.path)]


def program_headers(pid: int, core: Optional[CoreFile]) -> int:
    """An address within the program, which tells it from its libraries."""
    auxv = core.auxv if core else parse_auxv(procfs.read(pid, "auxv"), procfs.arch(pid))
    return auxv.get(AT_PHDR, 0)


def open_target(
    pid: int = 0,
    core: Optional[CoreFile] = None,
    locate: Locator = _at_its_path,
    types: Optional[TypeSource] = None,
    debugger: Optional[Debugger] = None,
) -> Target:
    memory: Memory = CoreMemory(core) if core else procfs.ProcessMemory(pid)
    modules = Modules(memory, program_headers(pid, core), locate)
    if isinstance(memory, CoreMemory):

        def file_contents(region: Region) -> Optional[Buffer]:
            module = modules.at(region.start)
            return module.file.data if module and module.file else None

        memory.file_contents = file_contents
    return Target(memory, modules, (core.pid or pid) if core else pid, core, types, debugger)
