"""`seg-check`: the module's state, the callback queues, and what is wrong with them."""

import os
import time
from typing import Optional

from gdbext.base import units
from gdbext.base.problems import ERROR, WARNING
from gdbext.daemons.seg import activity, buffer, logs
from gdbext.daemons.seg.activity import Activity
from gdbext.daemons.seg.callbacks import BYTES_PER_HANDLE, Callbacks
from gdbext.daemons.seg.logs import RESTART
from gdbext.daemons.seg.state import SchedulerModule, State, find_state, scheduler_module
from gdbext.report import Report
from gdbext.target.target import Target
from gdbext.views.seg import check as showing

# A healthy SEG keeps at most one spent handle for a function, and a poll that is just starting looks like another.
_FEWEST_PILED_HANDLES = 3
_CLOCK_SKEW_SECONDS = 300
_LONGEST_POLL_SECONDS = 120


def check(target: Target, report: Report) -> None:
    loaded = scheduler_module(target)
    state, stopped, doing = None, None, None
    if loaded:
        with report.problems.attempt():
            state = target.derived(find_state)
    with report.problems.attempt("callbacks"), report.problems.surviving("the callback queues"):
        stopped = doing = activity.at_the_stop(target, loaded.module if loaded else None)
        if (
            loaded
            and target.running_pid
            and (doing.kind == activity.BUSY or activity.is_overdue(target, doing))
        ):
            doing = activity.watch(target, loaded.module, state)
    showing.headline(loaded, doing, report)
    if state:
        with report.problems.attempt("state"), report.problems.surviving("the module's state"):
            showing.state(target, state, report)
    if stopped and doing:
        showing.callbacks(target, loaded, report)
        is_explained = state is not None and _check_progress(target, state, stopped, doing, report)
        _check_schedule(target, loaded, doing, is_explained, report)
        _check_handles(target, report)
    if state:
        with report.problems.attempt():
            _check_start_timestamp(target, state, stopped, report)
        with report.problems.attempt("the buffer's block"):
            buffer.check_block(target, state, report)


def _check_progress(target: Target, state: State, stopped: Activity, doing: Activity, report: Report) -> bool:
    """Report what keeps the module from getting on with its log, and say whether something does."""
    before = len(report.problems.findings)
    with report.problems.attempt(), report.problems.surviving("the module's state"):
        buffer.check_room(target, state, doing, report)
        may_spin = doing.kind in (activity.SPINNING, activity.BUSY)
        if may_spin:
            logs.check_rotated_logs(state, target.facts, doing.kind == activity.SPINNING, report)
        if len(report.problems.findings) == before:
            logs.check_read_error(state, target.facts, may_spin, report)
        if stopped.kind != activity.BUSY:
            logs.check_log(state, target.facts, stopped.poll.due_at if stopped.poll else None, report)
        elif doing.kind == activity.WAITING:
            report.gap(
                "mid-poll", "the snapshot caught a poll at work, so its log was not checked", "Run it again."
            )
    return len(report.problems.findings) > before


def _check_handles(target: Target, report: Report) -> None:
    for count, callback in target.derived(Callbacks).handles.spent:
        if count >= _FEWEST_PILED_HANDLES:
            name = showing.function_name(target, callback.function)
            report.find(
                "callback-handles-pile-up",
                ERROR,
                f"{count:,} callback handles, {units.size(count * BYTES_PER_HANDLE)}, are kept for {name}, "
                "though their callbacks have fired",
                "The module asks for each oneshot's handle and never releases it (Globus bug 4777). The handle "
                "table still reaches them, so leak checkers see nothing. Upgrade the module, or have it pass "
                "NULL for the handle.",
                handles=count,
                bytes=count * BYTES_PER_HANDLE,
                function=name,
            )


def _check_schedule(
    target: Target, loaded: Optional[SchedulerModule], doing: Activity, explained: bool, report: Report
) -> None:
    facts = target.facts
    if doing.kind == activity.UNSCHEDULED:
        report.find(
            "nothing-scheduled",
            ERROR,
            "the SEG sleeps with no poll scheduled, so it will never read the log again"
            if loaded
            else "the SEG sleeps with no scheduler module loaded and no poll scheduled",
            f"Its stack looks like a healthy one's, but that has a poll due within seconds. {RESTART}"
            if loaded
            else "The module failed to start, most often for a missing log, and the SEG hung on its way out. "
            "See its standard error, check log_path in /etc/globus/globus-NAME.conf, and restart it.",
        )
    elif doing.kind == activity.BLOCKED or activity.is_overdue(target, doing):
        letter = doing.kernel_state or (facts.threads[0].state if facts and facts.threads else "?")
        report.find(
            "poll-blocked",
            ERROR,
            f"the module's poll is due or under way, but the SEG does not run (kernel state {letter})",
            "State T is a stop signal: send SIGCONT. Otherwise `hang-explain` shows the call that it waits in; "
            "suspect the log's file system, or a reader that no longer takes its output.",
        )
    elif facts and doing.poll and doing.poll.due_at > facts.taken_at + _LONGEST_POLL_SECONDS:
        report.find(
            "nothing-scheduled",
            ERROR,
            f"the next poll is not due for {units.duration(doing.poll.due_at - facts.taken_at)}",
            f"The clock was probably set back. {RESTART}",
        )
    elif doing.kind == activity.SPINNING and not explained:
        report.find(
            "spinning",
            ERROR,
            "the module polls without a pause and gets no further in its log",
            "`hang-explain` shows where it loops.",
        )
    elif doing.kind == activity.BUSY and not explained:
        used = (
            f" (it has used {units.duration(facts.cpu_seconds)} of CPU in "
            f"{units.duration(facts.taken_at - facts.started_at)})"
            if facts
            else ""
        )
        report.gap(
            "busy",
            f"the SEG was at work{used}, and one look cannot tell spinning from reading a backlog",
            "Run `gdbext seg-check -p PID`, which watches it for a moment.",
        )


def _check_start_timestamp(target: Target, state: State, doing: Optional[Activity], report: Report) -> None:
    if target.facts:
        now = target.facts.taken_at
    elif doing and doing.poll:
        now = doing.poll.due_at
    else:
        now = os.stat(target.core.path).st_mtime if target.core else time.time()
    ahead = state.start_timestamp - now
    if ahead > _CLOCK_SKEW_SECONDS:
        far = ahead > 86400
        report.find(
            "start-timestamp-in-future",
            ERROR if far else WARNING,
            f"start_timestamp is {showing.date(state.start_timestamp)}, {units.duration(ahead)} ahead, "
            f"so every event {'is dropped' if far else 'stamped before then is dropped'}",
            "Either -t or a clock was wrong, or the lsf module took an unset value for it on reading a rotated "
            f"log's header. {RESTART}",
            start_timestamp=state.start_timestamp,
        )
