"""`seg-check`: the module's state, the callback queues, and what is wrong with them."""

from typing import Iterator, NamedTuple, Optional, Union

from gdbext.base.errors import NotCaptured, Unreadable
from gdbext.base.problems import Problems
from gdbext.daemons.seg import Seg, activity, buffer, logs, schedule, timestamps
from gdbext.daemons.seg.activity import Activity
from gdbext.daemons.seg.state import SchedulerModule, State, scheduler_module
from gdbext.target.target import Target

_STATE = "the module's state"


class Overview(NamedTuple):
    loaded: Optional[SchedulerModule]
    activity: Optional[Activity]


Part = Union[
    Overview,
    State,
    logs.LogPosition,
    buffer.Buffer,
    timestamps.Timestamps,
    schedule.Schedule,
    buffer.BufferBlock,
]


def check(seg: Seg, problems: Problems) -> Iterator[Part]:
    """Each part comes as it is read, so that a failure costs none before it."""
    target, loaded = seg.target, scheduler_module(seg.target)
    state, stopped, doing, bad_pointer = None, None, None, None
    if loaded:
        with problems.attempt():
            state = seg.state
    with problems.attempt("callbacks"), problems.surviving("the callback queues"):
        stopped = doing = activity.at_the_stop(target, loaded.module if loaded else None)
        if (
            loaded
            and target.running_pid
            and (doing.kind == activity.BUSY or activity.is_overdue(target, doing))
        ):
            doing = activity.watch(target, loaded.module, state)
    yield Overview(loaded, doing)
    if state:
        yield state
        with problems.attempt("state"):
            try:
                yield logs.position(state, target.facts)
                yield buffer.read_counters(state)
                yield timestamps.read(state)
            except Unreadable as failure:
                problems.record(failure, _STATE)
                bad_pointer = failure.address
    if stopped and doing:
        callbacks = schedule.read(target, loaded)
        yield callbacks
        is_explained = state is not None and _check_progress(
            target, state, stopped, doing, bad_pointer, problems
        )
        schedule.check_poll(target, loaded, doing, is_explained, problems)
        schedule.check_handles(callbacks, problems)
    if state:
        with problems.attempt():
            timestamps.check_start(target, state, stopped, problems)
        with problems.attempt("the buffer's block"):
            if state.record.number("buffer"):
                yield buffer.check_block(seg.heap, state, problems)


def _check_progress(
    target: Target,
    state: State,
    stopped: Activity,
    doing: Activity,
    bad_pointer: Optional[int],
    problems: Problems,
) -> bool:
    """Whether something keeps the module from getting on with its log, apart from `bad_pointer`, which is known."""
    facts, may_spin, found = target.facts, doing.kind in (activity.SPINNING, activity.BUSY), False
    with problems.attempt():
        try:
            found = buffer.check_full(target, state, doing, problems)
            if may_spin:
                found |= logs.check_rotated_logs(state, facts, doing.kind == activity.SPINNING, problems)
            found = found or logs.check_read_error(state, facts, may_spin, problems)
            if stopped.kind != activity.BUSY:
                found |= logs.check_log(state, facts, stopped.poll.due_at if stopped.poll else None, problems)
            elif doing.kind == activity.WAITING:
                problems.gap(
                    "mid-poll",
                    "the snapshot caught a poll at work, so its log was not checked",
                    "Run it again.",
                )
        except Unreadable as failure:
            problems.record(failure, _STATE)
            found |= failure.address != bad_pointer and not isinstance(failure, NotCaptured)
    return found
