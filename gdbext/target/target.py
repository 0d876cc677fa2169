"""Everything known about one stopped process or core."""

import contextlib
import os
import time
from typing import (
    TYPE_CHECKING,
    Any,
    Callable,
    Dict,
    Iterable,
    List,
    Optional,
    Sequence,
    Tuple,
    TypeVar,
    cast,
)

from gdbext.arch.instructions import Instruction
from gdbext.base.errors import Incomplete, MissingDebugInfo, WrongBuild
from gdbext.base.problems import Gap
from gdbext.cdata import access_paths, cxx_names
from gdbext.cdata.memory import Memory
from gdbext.cdata.records import Record
from gdbext.cdata.type_source import TypeSource
from gdbext.cdata.types import Type
from gdbext.elf.core import CoreFile
from gdbext.elf.modules import Module, Modules, is_libc
from gdbext.elf.reader import Symbol
from gdbext.linux import liveness, process_facts
from gdbext.linux.liveness import Run
from gdbext.linux.process_facts import ProcessFacts
from gdbext.linux.processes import Description
from gdbext.snapshot import note
from gdbext.target.debugger import Debugger, Value
from gdbext.target.profile_use import ProfileUse

if TYPE_CHECKING:
    from gdbext.snapshot.sampling import Sample

T = TypeVar("T")


class Target:
    """Valid until the process runs again."""

    def __init__(
        self,
        memory: Memory,
        modules: Modules,
        pid: int,
        core: Optional[CoreFile] = None,
        types: Optional[TypeSource] = None,
        debugger: Optional[Debugger] = None,
    ) -> None:
        self.memory = memory
        self.arch = memory.arch
        self.modules = modules
        self.types = types or TypeSource()
        self.has_debugger = debugger is not None
        self._debugger = debugger
        self.core = core  # None for a process that gdb is attached to
        self.snapshot = note.read(core) if core else None  # None unless the core is one of our snapshots
        self.pid = self.snapshot.process.pid if self.snapshot else pid
        self.profile: Optional[ProfileUse] = None  # set once the daemon is recognised
        self.profile_refusal = ""  # why a stripped daemon that could have one has none
        self._derived: Dict[object, Any] = {}

    def derived(self, make: Callable[["Target"], T]) -> T:
        """`make(self)`, worked out once and shared by every command until the process runs again."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return cast(T, self._derived[make])

    @property
    def debugger(self) -> Debugger:
        if self._debugger is None:
            raise Incomplete("stacks, code and expressions need a debugger", "Open the target in gdb.")
        return self._debugger

    @property
    def program(self) -> str:
        """The executable's file name."""
        if self.modules.executable:
            return self.modules.executable.name
        return self.core.process_name if self.core else ""

    @property
    def facts(self) -> Optional[ProcessFacts]:
        """Open files, limits, CPU time and the like. None for a plain core, which does not hold them."""
        if self.core:
            return self.snapshot.process if self.snapshot else None
        return self.derived(_read_facts)

    @property
    def is_time_exact(self) -> bool:
        return self.core is None or self.snapshot is not None

    @property
    def taken_at(self) -> float:
        """For a plain core, the time of its file."""
        if self.snapshot:
            return self.snapshot.process.taken_at
        return os.stat(self.core.path).st_mtime if self.core else time.time()

    @property
    def running_pid(self) -> Optional[int]:
        """Set when this is a snapshot taken for this very command, of a process that then ran on."""
        return self.pid if self.snapshot and self.snapshot.temporary else None

    def take_as_fresh(self) -> None:
        """The snapshot will be kept, but was taken for this very command, so its process can be watched."""
        self.snapshot = self.snapshot and self.snapshot._replace(temporary=True)

    def run(self) -> Optional[Run]:
        """Of the live daemon that the command is about; None for a stored core."""
        if self.core is None:
            return liveness.of_process(self.pid)
        if self.snapshot and self.running_pid:
            random = liveness.random_bytes(self.memory, self.core.auxv)
            return Run(self.pid, self.snapshot.process.start_ticks, random)
        return None

    @property
    def unread_threads(self) -> List[int]:
        """Those that a snapshot did not stop, so that most of their registers are unknown."""
        return self.snapshot.unread_threads if self.snapshot else []

    def current_facts(self) -> ProcessFacts:
        """As they are now, without stopping anything. Needs `running_pid`; Incomplete if the process is gone."""
        from gdbext.snapshot import sampling

        return sampling.current_facts(self._running())

    def sample(self, spans: Sequence[Tuple[int, int]] = ()) -> "Sample":
        """Stop the process for a moment, for its registers, its stacks and these (address, length) spans.

        Needs `running_pid`; Incomplete if the process is gone or cannot be stopped.
        """
        from gdbext.snapshot import sampling

        return sampling.sample(self._running(), spans)

    def _running(self) -> ProcessFacts:
        if not (self.snapshot and self.running_pid):
            raise Incomplete("only a running process can be sampled", "Use `gdbext COMMAND -p PID`.")
        return self.snapshot.process

    @property
    def description(self) -> Description:
        executable = self.modules.executable
        return Description(
            pid=self.pid,
            program=self.program,
            executable=executable.path if executable else None,
            build_id=executable.build_id if executable else None,
            arch=self.arch.name,
            core=self.core.path if self.core and not self.running_pid else None,
            pause_seconds=self.snapshot.pause_seconds if self.snapshot else None,
            host=self.snapshot.process.host if self.snapshot else None if self.core else os.uname().nodename,
        )

    def instructions(self, start: int, end: int) -> List[Instruction]:
        """None if the code cannot be read, or the processor has no decoder."""
        decoder = self.arch.decoder
        return decoder.decode(self.debugger.disassemble(start, end, decoder.flavour)) if decoder else []

    def symbol(self, name: str, modules: Optional[Iterable[Module]] = None) -> Optional[Symbol]:
        """From the first of `modules` to define it; by default the executable, then every library."""
        found = (module.symbol(name) for module in (self.modules if modules is None else modules))
        return next(filter(None, found), None)

    def libc_symbol(self, name: str) -> Optional[Symbol]:
        """In a static program, the program's own."""
        return self.symbol(name, [module for module in self.modules if is_libc(module.name)] or None)

    def name_of(self, symbol: Symbol) -> str:
        """Demangled, if it is of C++."""
        if not symbol.name.startswith("_Z"):
            return symbol.name
        return cxx_names.untagged(self.types.name_at(symbol.address) or symbol.name)

    def variable_name(self, symbol: Symbol) -> str:
        """As in the source, without the suffix that a compiler gives a static."""
        return self.name_of(symbol).partition(".")[0]

    def has_types(self, module: Module) -> bool:
        return module.has_dwarf or (self.profile is not None and module in self.profile.unplaced)

    def is_unplaced(self, name: str, modules: Iterable[Module]) -> bool:
        """The build has this static, but the profile cannot tell where."""
        unplaced = self.profile.unplaced if self.profile else {}
        return any(name in unplaced.get(module, ()) for module in modules)

    def type(self, *names: str) -> Type:
        """The first of these types that is defined."""
        for name in names:
            found = self.types.find_type(name)
            if found and found.size:
                return found
            if found:
                found.has("")  # raises for one that a profile has, and that does not fit
        raise self.missing_debug_info(f"the type {names[0]}")

    def variable(self, name: str, modules: Optional[Iterable[Module]] = None) -> Record:
        """A global or static, with its address from the symbols and its type from DWARF or a profile."""
        symbol = self.symbol(name, modules)
        type_ = self.types.global_type(name) if symbol else None
        if symbol is None or type_ is None:
            raise self.missing_debug_info(f"the variable {name}", symbol and self.modules.at(symbol.address))
        return self.record(type_, symbol.address)

    def record(self, type_: Type, address: int) -> Record:
        return Record(self.memory, type_, address)

    def record_of(self, value: Value) -> Optional[Record]:
        """None when the value is optimised out."""
        return None if value.optimised_out else Record(self.memory, value.type, value.address, value.data)

    def evaluate(self, expression: str) -> Record:
        if self.profile:
            with contextlib.suppress(access_paths.NotAPath):
                return access_paths.Reader(self.memory, self._profiled, self.types.find_type).read(expression)
        record = self.record_of(self.debugger.evaluate(expression))
        if record is None:
            raise Incomplete(f"{expression} is optimised out", "Try a caller's frame, or give an address.")
        return record

    def _profiled(self, name: str) -> Optional[Record]:
        modules = list(self.profile.unplaced) if self.profile else []
        symbol = self.symbol(name, modules)
        is_known = symbol.kind == "object" if symbol else self.is_unplaced(name, modules)
        return self.variable(name, modules) if is_known else None

    def missing_debug_info(self, what: str, module: Optional[Module] = None) -> MissingDebugInfo:
        module = module or self.modules.executable
        if module and module.wrong_file:
            return WrongBuild(
                f"{what} is needed, but {module.wrong_file.path} is not the build that the daemon loaded "
                f"(build id {module.build_id or 'none'})",
                "Unpack the old package into a folder, and give that with --sysroot.",
            )
        if module is None or module.file is None or module.is_rebuilt:
            return MissingDebugInfo(
                f"{what} is needed, but {module.path if module else 'the program'} is not on this machine",
                "Run gdbext on the daemon's host, or give its files with -e and --sysroot.",
            )
        if module.has_dwarf:
            return MissingDebugInfo(
                f"{what} is not in the debug info of {module.name} or its libraries",
                "Install the debug info of its libraries and plugins too. If they have it, this is a "
                "release that gdbext does not know; please report its version.",
            )
        package = module.name.partition("-")[0].partition(".")[0] + "-dbgsym"
        if module is not self.modules.executable:
            package = "the -dbgsym package of `dpkg -S`"
        lack = f"; {self.profile_refusal}" if self.profile_refusal else ""
        lack = ", which its layout profile does not give" if self.has_types(module) else lack
        return MissingDebugInfo(
            f"{module.path} is stripped (build id {module.build_id or 'none'}), and {what} is needed{lack}",
            f"Install its debug info, likely {package} (Debian, Ubuntu) or the -debuginfo package "
            f"of `rpm -qf` (RHEL, SUSE), or set DEBUGINFOD_URLS and add --debuginfod. "
            f"{'Or give --profile a profile of this build, from `gdbext profile`. ' * bool(lack and what)}"
            "The daemon needs no restart.",
        )


def unread_registers(target: Target, consequence: str) -> Gap:
    first, *others = target.unread_threads
    who = f"thread {first}" + (f" and {len(others):,} more" if others else "")
    return Gap(
        "registers-unread",
        f"the registers of {who} were not read, so {consequence}",
        "A thread is left asleep in a call that a stop would disturb. Try again later, or with --stop-all.",
    )


def _read_facts(target: Target) -> ProcessFacts:
    return process_facts.read(target.pid)
