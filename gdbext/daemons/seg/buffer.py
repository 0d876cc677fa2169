"""The module's read buffer: whether it is stuck full, and whether it is as long as the module believes."""

from gdbext.base.errors import Incomplete
from gdbext.base.problems import ERROR
from gdbext.cdata.memory import decode
from gdbext.daemons.registry import heap_of
from gdbext.daemons.seg import activity
from gdbext.daemons.seg.activity import Activity
from gdbext.daemons.seg.callbacks import Callbacks
from gdbext.daemons.seg.logs import RESTART
from gdbext.daemons.seg.state import BY_SHAPE, State
from gdbext.report import Report
from gdbext.target.target import Target

_MOST_BUFFER_BYTES = 1 << 26


def check_room(target: Target, state: State, doing: Activity, report: Report) -> None:
    length, valid = state.record.number("buffer_length"), state.optional("buffer_valid")
    # fork keeps one byte for a terminator.
    room = length - (state.scheduler in ("fork", "condor"))
    if not valid or valid < room or doing.kind == activity.READING:
        return
    held = target.memory.read(state.record.number("buffer"), min(valid, _MOST_BUFFER_BYTES))
    one_line = b"\n" not in held and b"\0" not in held
    in_poll = bool(target.derived(Callbacks).handles.running) or state.found_by == BY_SHAPE
    # A healthy poll fills its buffer too, and writes a NUL over each newline as it parses.
    if doing.kind == activity.SPINNING or (doing.kind == activity.BUSY and (one_line or not in_poll)):
        report.find(
            "buffer-full",
            ERROR,
            f"the buffer is full ({valid:,} of {length:,} bytes) with "
            f"{'part of one line' if one_line else 'text that has a NUL byte in it'} and does not grow, "
            "so each read asks for 0 bytes and the module spins",
            f"Shorten or remove that line in {state.path}, or use a module that grows its buffer. {RESTART}",
            valid_bytes=valid,
            length_bytes=length,
            sample=decode(held[:80]),
        )


def check_block(target: Target, state: State, report: Report) -> None:
    buffer, length = state.record.number("buffer"), state.record.number("buffer_length")
    if not buffer:
        return
    heap = heap_of(target)
    heap.note_problems(report.problems)
    block = heap.blocks.at(buffer)
    if block is None:
        raise Incomplete(f"{buffer:#x} is in no heap block that could be read", "See `heap-summary`.")
    report.summary["buffer_block_bytes"] = block.size
    if block.address == buffer and length > block.size:
        report.find(
            "buffer-exceeds-block",
            ERROR,
            f"buffer_length is {length:,}, but its heap block at {buffer:#x} has only {block.size:,} bytes, "
            "so a long read overwrites the heap",
            "The module raises the length without resizing the buffer. Upgrade it, and restart the SEG.",
            length_bytes=length,
            block_bytes=block.size,
        )
