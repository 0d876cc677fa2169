"""The module's read buffer: whether it is stuck full, and whether it is as long as the module believes."""

from typing import NamedTuple, Optional

from gdbext.base.errors import Incomplete
from gdbext.base.problems import ERROR, Problems
from gdbext.cdata.memory import decode
from gdbext.daemons.seg import activity
from gdbext.daemons.seg.activity import Activity
from gdbext.daemons.seg.callbacks import Callbacks
from gdbext.daemons.seg.logs import RESTART
from gdbext.daemons.seg.state import BY_SHAPE, State
from gdbext.heap.analysis import Heap
from gdbext.target.target import Target

_MOST_BUFFER_BYTES = 1 << 26


class Buffer(NamedTuple):
    """The module's own counters, in bytes. pbs keeps only the first."""

    length: Optional[int]
    point: Optional[int]
    valid: Optional[int]


class BufferBlock(NamedTuple):
    size: int


def read_counters(state: State) -> Buffer:
    return Buffer(*(state.optional(f"buffer_{name}") for name in Buffer._fields))


def check_full(target: Target, state: State, doing: Activity, problems: Problems) -> bool:
    length, valid = state.record.number("buffer_length"), state.optional("buffer_valid")
    # fork keeps one byte for a terminator.
    room = length - (state.scheduler in ("fork", "condor"))
    if not valid or valid < room or doing.kind == activity.READING:
        return False
    held = target.memory.read(state.record.number("buffer"), min(valid, _MOST_BUFFER_BYTES))
    one_line = b"\n" not in held and b"\0" not in held
    in_poll = bool(target.derived(Callbacks).handles.running) or state.found_by == BY_SHAPE
    # A healthy poll fills its buffer too, and writes a NUL over each newline as it parses.
    if doing.kind == activity.SPINNING or (doing.kind == activity.BUSY and (one_line or not in_poll)):
        problems.find(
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
        return True
    return False


def check_block(heap: Heap, state: State, problems: Problems) -> BufferBlock:
    buffer, length = state.record.number("buffer"), state.record.number("buffer_length")
    heap.note_problems(problems)
    block = heap.blocks.at(buffer)
    if block is None:
        raise Incomplete(f"{buffer:#x} is in no heap block that could be read", "See `heap-summary`.")
    if block.address == buffer and length > block.size:
        problems.find(
            "buffer-exceeds-block",
            ERROR,
            f"buffer_length is {length:,}, but its heap block at {buffer:#x} has only {block.size:,} bytes, "
            "so a long read overwrites the heap",
            "The module raises the length without resizing the buffer. Upgrade it, and restart the SEG.",
            length_bytes=length,
            block_bytes=block.size,
        )
    return BufferBlock(block.size)
