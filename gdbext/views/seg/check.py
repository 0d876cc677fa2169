"""The SEG's state and callbacks as they are, with no verdict."""

import time
from typing import Optional

from gdbext.daemons.seg import activity, logs
from gdbext.daemons.seg.activity import Activity
from gdbext.daemons.seg.callbacks import READY, TIMED, Callback, Callbacks
from gdbext.daemons.seg.state import BY_SHAPE, SchedulerModule, State, scheduler_module
from gdbext.report import Column, Report, Row
from gdbext.target.target import Target

_ACTIVITIES = {activity.WAITING: "idle until its next poll", activity.READING: "reading a backlog"}
_TIMESTAMPS = {"end_of_file_timestamp": "log ends at", "file_timestamp": "log starts at"}
_YEAR_10000 = 253402300800

_CALLBACK_COLUMNS = (
    Column("queue", "QUEUE"),
    Column("handles", "HANDLES", "count"),
    Column("function", "FUNCTION"),
    Column("argument", "ARGUMENT"),
    Column("due_in_seconds", "DUE IN", "seconds", optional=True),
)


def headline(loaded: Optional[SchedulerModule], doing: Optional[Activity], report: Report) -> None:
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


def date(timestamp: int) -> str:
    if not 0 <= timestamp < _YEAR_10000:
        return str(timestamp)
    return f"{timestamp} ({time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime(timestamp))})"


def state(target: Target, found: State, report: Report) -> None:
    def line(label: str, text: str) -> None:
        report.say(f"{label:<17}{text}")

    layout = "DWARF" if found.from_dwarf else "built in"
    report.summary.update(
        state=hex(found.record.address), found_by=found.found_by, layout=layout, log_path=found.path
    )
    route = "the shape of its heap block" if found.found_by == BY_SHAPE else f"a {found.found_by}'s argument"
    line("state", f"{found.record.address:#x}, found by {route}; layout: {layout}")
    line("log", found.path)

    stream, offset = found.stream, found.optional("log_offset")
    file = logs.open_file(target.facts, stream)
    size = file.size_bytes if file and file.kind == "file" else None
    if stream:
        read_to = file.offset if file else stream.known_offset
        offset = None if read_to is None else max(read_to - stream.unread_bytes, 0)
        flags = f"flags {stream.flags:#x} ({', '.join(stream.flag_names) or 'no error'})"
        line("FILE", f"{stream.address:#x}, descriptor {stream.descriptor}, {flags}")
    else:
        line("FILE", "not open" if found.record.has("fp") else "none: the log is opened for each poll")
    if offset is not None:
        line("offset", f"{offset:,}" + ("" if size is None else f" of {size:,} bytes"))
    report.summary.update(
        descriptor=stream.descriptor if stream else None,
        file_flags=hex(stream.flags) if stream else None,
        log_offset_bytes=offset,
        log_size_bytes=size,
    )

    counters = {name: found.optional(f"buffer_{name}") for name in ("length", "point", "valid")}
    report.summary.update({f"buffer_{name}_bytes": value for name, value in counters.items()})
    line("buffer", ", ".join(f"{name} {value:,}" for name, value in counters.items() if value is not None))

    start = report.summary["start_timestamp"] = found.start_timestamp
    line("start timestamp", date(start) if start > 0 else "none: no event is dropped")
    for field, label in _TIMESTAMPS.items():
        timestamp = report.summary[field] = found.optional(field)
        if timestamp:
            line(label, date(timestamp))


def function_name(target: Target, address: int) -> str:
    module, symbol = target.modules.at(address), target.modules.symbol_at(address)
    if module is None:
        return hex(address)
    loaded = scheduler_module(target)
    role = " (the module's poll)" if loaded and loaded.module is module else ""
    return (symbol.name if symbol else module.offset_name(address)) + role


def callbacks(target: Target, loaded: Optional[SchedulerModule], report: Report) -> None:
    found = target.derived(Callbacks)
    queues = [callback.queue for callback in found.queued]
    report.summary.update(
        handles=found.handles.total,
        spent_handles=sum(count for count, _ in found.handles.spent),
        timed_callbacks=queues.count(TIMED),
        ready_callbacks=queues.count(READY),
    )

    def row(queue: str, count: int, callback: Callback) -> Row:
        due_at = round(callback.due_at, 3) if queue == "timed" else None
        return {
            "queue": queue,
            "handles": count,
            "function": function_name(target, callback.function),
            "function_address": hex(callback.function),
            "argument": hex(callback.argument),
            "is_poll": bool(loaded and callback.function in loaded.module),
            "due_at": due_at,
            "due_in_seconds": round(due_at - target.facts.taken_at, 3) if due_at and target.facts else None,
        }

    rows = report.table("callbacks", _CALLBACK_COLUMNS, "Callbacks", "No callback is registered.")
    rows += [row("running", 1, callback) for callback in found.handles.running]
    rows += [row("timed" if callback.queue == TIMED else "ready", 1, callback) for callback in found.queued]
    rows += [row("none", count, callback) for count, callback in found.handles.spent]
