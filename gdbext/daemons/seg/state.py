"""The scheduler module's state: one heap block that no global names."""

import calendar
import contextlib
import re
from typing import TYPE_CHECKING, Callable, Iterator, List, NamedTuple, Optional, Tuple

from gdbext.arch.x86_64 import X86_64
from gdbext.base.errors import Incomplete, NotCaptured, UnknownLayout, Unreadable
from gdbext.cdata.records import Record
from gdbext.cdata.types import Type, unknown_layout
from gdbext.daemons.seg import layouts
from gdbext.daemons.seg.callbacks import Callbacks
from gdbext.elf.modules import Module
from gdbext.target.target import Target

if TYPE_CHECKING:
    from gdbext.heap.glibc.blocks import Blocks

BY_SHAPE = "shape"

_BUFFER_STEP = 4096
_FILE_MAGIC, _FILE_EOF, _FILE_ERROR = 0xFBAD, 0x10, 0x20


class SchedulerModule(NamedTuple):
    scheduler: str
    module: Module


def scheduler_module(target: Target) -> Optional[SchedulerModule]:
    for module in target.modules:
        # Old releases add the flavour, as in libglobus_seg_lsf_gcc64dbg.so.0.
        match = re.match(r"libglobus_seg_([a-z0-9]+)", module.name)
        if match:
            return SchedulerModule(match.group(1), module)
    return None


class Stream(NamedTuple):
    """An open FILE."""

    address: int
    flags: int
    descriptor: int
    known_offset: Optional[int]  # the descriptor's; glibc tracks it only after a seek
    unread_bytes: int  # read ahead into the FILE's own buffer

    @property
    def has_error(self) -> bool:
        return bool(self.flags & _FILE_ERROR)

    @property
    def flag_names(self) -> List[str]:
        return [name for name, bit in (("error", _FILE_ERROR), ("eof", _FILE_EOF)) if self.flags & bit]


class State(NamedTuple):
    scheduler: str
    record: Record
    path: str  # of the log
    found_by: str  # "callback", "released callback" or BY_SHAPE
    from_dwarf: bool

    def optional(self, field: str) -> Optional[int]:
        return self.record.number(field) if self.record.has(field) else None

    @property
    def start_timestamp(self) -> int:
        """Events before this are dropped."""
        value = self.record.member("start_timestamp")
        if value.type.kind != "struct":
            return value.number()
        second, minute, hour, day, month, year = map(value.number, layouts.TM_FIELDS)
        try:
            local = calendar.timegm((year + 1900, month + 1, day, hour, minute, second))
        except (ValueError, OverflowError):
            raise unknown_layout("start_timestamp holds no date") from None
        return local - value.number("tm_gmtoff|__tm_gmtoff", 0)

    @property
    def stream(self) -> Optional[Stream]:
        """None without a FILE, and for one that was closed a moment ago."""
        file = self.record.follow("fp", layouts.FILE) if self.record.has("fp") else None
        if file is None or file.number("_flags") >> 16 != _FILE_MAGIC or file.number("_fileno") < 0:
            return None
        offset = file.number("_offset")
        unread = max(file.number("_IO_read_end") - file.number("_IO_read_ptr"), 0)
        return Stream(
            file.address,
            file.number("_flags"),
            file.number("_fileno"),
            None if offset < 0 else offset,
            unread,
        )


def find_state(target: Target, walk_heap: Callable[[], "Blocks"]) -> State:
    """The heap is walked only if no callback leads to the state."""
    loaded = scheduler_module(target)
    if loaded is None:
        raise Incomplete("no scheduler module is loaded")
    scheduler = loaded.scheduler
    declared = target.types.find_type(layouts.type_name(scheduler)) if loaded.module.has_dwarf else None
    if declared is None and (scheduler not in layouts.LAYOUTS or target.arch is not X86_64):
        raise UnknownLayout(
            f"the state of the {scheduler} module on {target.arch.name} is not known",
            f"Install the debug info of {loaded.module.name}.",
        )
    types = [declared] if declared else layouts.LAYOUTS[scheduler]
    misfit = ""
    for address, found_by in _candidates(target, loaded.module, types, walk_heap):
        if misfit and found_by == BY_SHAPE:
            break
        for type_ in types:
            record = target.record(type_, address)
            problem = "" if declared and found_by != BY_SHAPE else _misfit(record)
            if not problem:
                return State(scheduler, record, record.text("path"), found_by, declared is not None)
            if found_by == "callback":
                misfit = (
                    misfit or f"the argument of its poll, at {address:#x}, fits no known layout: {problem}"
                )
    raise UnknownLayout(
        f"the {scheduler} module's state was not found: "
        + (misfit or "no callback has it as its argument, and no heap block has its shape"),
        f"Install the debug info of {loaded.module.name}, or report its version.",
    )


def _candidates(
    target: Target, module: Module, types: List[Type], walk_heap: Callable[[], "Blocks"]
) -> Iterator[Tuple[int, str]]:
    with contextlib.suppress(Incomplete):
        callbacks = target.derived(Callbacks)
        for callback in callbacks.registered():
            if callback.function in module and callback.argument:
                yield callback.argument, "callback"
        for callback in callbacks.released():
            if callback.function in module and callback.argument:
                yield callback.argument, "released callback"
    blocks = walk_heap()
    for type_ in types:
        yield from ((block.address, BY_SHAPE) for block in blocks.fitting(type_.size))


def _misfit(record: Record) -> str:
    """Why these bytes cannot be a state of this layout; "" if they can."""
    try:
        path = record.text("path")
        if not path or not path.isprintable():
            return "path is not a file name"
        for field in ("log_dir", "log_file"):
            if record.has(field) and not (record.number(field) and path.startswith(record.text(field))):
                return f"path does not start with {field}"
        length, buffer = record.number("buffer_length"), record.number("buffer")
        # pbs leaves its buffer to getline, which makes one when it first reads.
        if (buffer or length) and not record.memory.is_readable(buffer):
            return "buffer points nowhere"
        if record.has("buffer_valid"):
            if not 0 < length < 1 << 40 or length % _BUFFER_STEP:
                return f"buffer_length is {length:,}, not a multiple of {_BUFFER_STEP:,}"
            if record.number("buffer_point") + record.number("buffer_valid") > length:
                return "buffer_point and buffer_valid add up to more than buffer_length"
            if record.number("fp") and not record.memory.is_readable(record.number("fp")):
                return "fp points nowhere"
            # The handle of the 2006 layout lies where today's has buffer_length, and may pass for one.
            if record.number("buffer_point") == _BUFFER_STEP < length and not record.number("buffer_valid"):
                return "buffer_point looks like a length"
    except NotCaptured:
        raise
    except Unreadable as error:
        return error.message
    return ""
