"""seg-check: the SEG's state and callbacks as they are."""

from typing import Iterable

from gdbext.daemons.seg import activity
from gdbext.daemons.seg.buffer import Buffer
from gdbext.daemons.seg.callbacks import READY, TIMED, Callback
from gdbext.daemons.seg.check import Overview, Part
from gdbext.daemons.seg.logs import LogPosition
from gdbext.daemons.seg.schedule import Schedule
from gdbext.daemons.seg.state import BY_SHAPE, State
from gdbext.daemons.seg.timestamps import Timestamps, date
from gdbext.report import Column, Report, Row

_ACTIVITIES = {activity.WAITING: "idle until its next poll", activity.READING: "reading a backlog"}

_CALLBACK_COLUMNS = (
    Column("queue", "QUEUE"),
    Column("handles", "HANDLES", "count"),
    Column("function", "FUNCTION"),
    Column("argument", "ARGUMENT"),
    Column("due_in_seconds", "DUE IN", "seconds", optional=True),
)


def show(parts: Iterable[Part], report: Report) -> None:
    for part in parts:
        if isinstance(part, Overview):
            _overview(part, report)
        elif isinstance(part, State):
            _state(part, report)
        elif isinstance(part, LogPosition):
            _position(part, report)
        elif isinstance(part, Buffer):
            _buffer(part, report)
        elif isinstance(part, Timestamps):
            _timestamps(part, report)
        elif isinstance(part, Schedule):
            _schedule(part, report)
        else:
            report.summary["buffer_block_bytes"] = part.size


def _line(label: str, text: str, report: Report) -> None:
    report.say(f"{label:<17}{text}")


def _overview(overview: Overview, report: Report) -> None:
    loaded, doing = overview
    report.summary.update(
        scheduler=loaded.scheduler if loaded else None,
        module=loaded.module.path if loaded else None,
        activity=doing.kind if doing else None,
    )
    text = f"SEG with the {loaded.scheduler} module" if loaded else "SEG with no scheduler module"
    if doing:
        text += f": {_ACTIVITIES.get(doing.kind, doing.kind)}"
        text += "" if doing.cpu_share is None else f", at {doing.cpu_share:.0%} of a core"
    report.say(text, "heading")


def _state(state: State, report: Report) -> None:
    address, layout = hex(state.record.address), "DWARF" if state.from_dwarf else "built in"
    report.summary.update(state=address, found_by=state.found_by, layout=layout, log_path=state.path)
    route = "the shape of its heap block" if state.found_by == BY_SHAPE else f"a {state.found_by}'s argument"
    _line("state", f"{address}, found by {route}; layout: {layout}", report)
    _line("log", state.path, report)


def _position(position: LogPosition, report: Report) -> None:
    keeps_open, stream, offset, size = position
    if stream:
        flags = f"flags {stream.flags:#x} ({', '.join(stream.flag_names) or 'no error'})"
        _line("FILE", f"{stream.address:#x}, descriptor {stream.descriptor}, {flags}", report)
    else:
        _line("FILE", "not open" if keeps_open else "none: the log is opened for each poll", report)
    if offset is not None:
        _line("offset", f"{offset:,}" + ("" if size is None else f" of {size:,} bytes"), report)
    report.summary.update(
        descriptor=stream.descriptor if stream else None,
        file_flags=hex(stream.flags) if stream else None,
        log_offset_bytes=offset,
        log_size_bytes=size,
    )


def _buffer(buffer: Buffer, report: Report) -> None:
    counters = {"length": buffer.length, "point": buffer.point, "valid": buffer.valid}
    report.summary.update({f"buffer_{name}_bytes": value for name, value in counters.items()})
    known = (f"{name} {value:,}" for name, value in counters.items() if value is not None)
    _line("buffer", ", ".join(known), report)


def _timestamps(timestamps: Timestamps, report: Report) -> None:
    start, log_end, log_start = timestamps
    report.summary.update(start_timestamp=start, end_of_file_timestamp=log_end, file_timestamp=log_start)
    _line("start timestamp", date(start) if start > 0 else "none: no event is dropped", report)
    if log_end:
        _line("log ends at", date(log_end), report)
    if log_start:
        _line("log starts at", date(log_start), report)


def _schedule(schedule: Schedule, report: Report) -> None:
    queued, handles, names, polls, now = schedule
    report.summary.update(
        handles=handles.total,
        spent_handles=sum(count for count, _ in handles.spent),
        timed_callbacks=sum(callback.queue == TIMED for callback in queued),
        ready_callbacks=sum(callback.queue == READY for callback in queued),
    )

    def row(queue: str, count: int, callback: Callback) -> Row:
        due_at = round(callback.due_at, 3) if queue == "timed" else None
        return {
            "queue": queue,
            "handles": count,
            "function": names[callback.function],
            "function_address": hex(callback.function),
            "argument": hex(callback.argument),
            "is_poll": callback.function in polls,
            "due_at": due_at,
            "due_in_seconds": round(due_at - now, 3) if due_at and now else None,
        }

    rows = report.table("callbacks", _CALLBACK_COLUMNS, "Callbacks", "No callback is registered.")
    rows += [row("running", 1, callback) for callback in handles.running]
    rows += [row("timed" if callback.queue == TIMED else "ready", 1, callback) for callback in queued]
    rows += [row("none", count, callback) for count, callback in handles.spent]
