"""The report on every thread: verdicts first, then locks, then stacks with identical ones folded."""

import collections
import contextlib
from typing import Dict, List, Optional, Set, Tuple

from gdbext.base import units
from gdbext.base.errors import Incomplete
from gdbext.base.problems import NOTE
from gdbext.daemons.registry import insight_of, stacks_of
from gdbext.linux.process_facts import ProcessFacts
from gdbext.report import Column, FindingsHere, Listing, Report, Row
from gdbext.stacks.frames import (
    HELPER,
    OWN,
    RUNTIME,
    listing,
    note_absent_files,
    note_missing_symbols,
)
from gdbext.target.target import Target
from gdbext.triage import involved
from gdbext.triage.hang.verdicts import Judge
from gdbext.views.hang import words
from gdbext.waits import calls as waits
from gdbext.waits import held_locks, survey
from gdbext.waits import progress as watching
from gdbext.waits.progress import Progress
from gdbext.waits.survey import ThreadView

STATES = ("spinning", "blocked", "running", "waiting", "idle")
_SHOWN_TIDS = 4
_OPEN_STACKS = 4
_FEWEST_ROWS = 8
_LOCK_COLUMNS = (
    Column("lock", "LOCK"),
    Column("held", "HELD"),
    Column("held_by", "BY THREAD"),
    Column("inferred", "INFERRED", "flag", optional=True),
    Column("waiting", "WAITING", "count"),
)
_STACK_COLUMNS = (
    Column("threads", "THREADS", "count"),
    Column("state", "STATE"),
    Column("entry", "STARTED IN", optional=True),
    Column("function", "NOW IN"),
    Column("doing", "DOING"),
)


def report_threads(target: Target, report: Report, seconds: float) -> None:
    """Watches a live process for up to `seconds`. Under gdb it runs meanwhile, which voids the target's frames."""
    views = _survey(target)
    if not any(view.places for view in views.values()):
        raise Incomplete("gdb cannot read the registers of any thread", "The core may be damaged.")
    locks = _lock_rows(target, views)
    first, *others = (stack for stack in stacks_of(target) if stack.places)
    note_missing_symbols(report.problems, first, first.own_level(), "source lines and more names")
    for stack in others:
        note_absent_files(report.problems, stack)
    progress = None
    with report.problems.attempt("watching the process"):
        progress = watching.watch(target, views, seconds) if seconds else None
    facts = progress.facts if progress else target.facts
    judge = Judge(target.debugger, views, progress, facts, report)
    judge.run()
    states = {tid: _state(view, judge.blocked | judge.culprits, progress) for tid, view in views.items()}
    counts = collections.Counter(states.values())
    report.summary.update(
        stuck=any(finding.severity != NOTE for finding in report.problems.findings),
        threads=len(views),
        **{f"{state}_threads": counts[state] for state in STATES},
        watched_seconds=round(progress.seconds, 2) if progress else 0,
    )
    report.blocks.append(FindingsHere())
    tally = ", ".join(f"{counts[state]:,} {state}" for state in STATES if counts[state])
    how = f"{progress.looks} looks in {units.duration(progress.seconds)}" if progress else "one look"
    verdict = "" if report.summary["stuck"] or report.problems.gaps else "No hang found. "
    report.say(f"{verdict}{units.plural(len(views), 'thread')}: {tally} ({how}).")
    report.table("locks", _LOCK_COLUMNS, "Locks").extend(locks)
    _report_stacks(report, views, states, judge.culprits, facts, _OPEN_STACKS)


def report_stacks(target: Target, report: Report) -> None:
    """With no verdicts: in a crashed process, whoever waits for the crashed thread is not to blame."""
    views = _survey(target)
    states = {tid: _state(view, set(), None) for tid, view in views.items()}
    report.summary["threads"] = len(views)
    _report_stacks(report, views, states, set(), target.facts, 0)


def _survey(target: Target) -> Dict[int, ThreadView]:
    views = survey.survey(target, stacks_of(target), insight_of(target))
    for stack in stacks_of(target):
        if views[stack.tid].is_studied:
            views[stack.tid].involved = involved.named_in(stack)
    return views


def _state(view: ThreadView, blocked: Set[int], progress: Optional[Progress]) -> str:
    if (progress and view.tid in progress.spinning) or (view.endless_loop and not progress):
        return "spinning"
    if view.wait.kind == waits.RUNNING:
        return "running"
    if view.tid in blocked:
        return "blocked"
    return "waiting" if view.wait.kind in (*waits.LOCKS, waits.CALL) else "idle"


def _lock_rows(target: Target, views: Dict[int, ThreadView]) -> List[Row]:
    """Those that are awaited, and the daemon's own that are held."""
    locks = {view.lock.address: view.lock for view in views.values() if view.lock}
    for named in insight_of(target).named_locks:
        with contextlib.suppress(Incomplete):
            state = held_locks.named_state(target.memory, named)
            if state.is_held and named.address not in locks:
                owner = held_locks.owning_thread(target, state.owner)
                # They are taken in order, so whoever waits for a later one may have this one already.
                inside = [
                    tid
                    for tid, view in views.items()
                    if not state.owner
                    and (
                        view.is_locking
                        or (view.lock and view.lock.is_named and view.lock.address > named.address)
                    )
                ]
                holders = [owner] if owner else inside
                locks[named.address] = survey.Lock(
                    f"{named.name} lock", named.address, state, holders, not state.owner, True
                )
    rows = []
    for name, address, state, holders, is_inferred, *_ in locks.values():
        waiters = [tid for tid, view in views.items() if view.lock and view.lock.address == address]
        rows.append(
            {
                "lock": name,
                "address": hex(address),
                "held": "exclusive" if state.is_exclusive else "shared" if state.readers else "no",
                "readers": state.readers,
                "holders": holders or ([state.owner] if state.owner else []),
                "held_by": _some(holders or ([state.owner] if state.owner else [])),
                "inferred": is_inferred and bool(holders),
                "waiting": len(waiters),
                "waiters": waiters,
            }
        )
    return rows


def _some(tids: List[int]) -> str:
    return ", ".join(map(str, tids[:_SHOWN_TIDS])) + (", ..." if len(tids) > _SHOWN_TIDS else "")


def _entry(view: ThreadView) -> Optional[str]:
    """The thread's own outermost function, rather than that of the pool which ran it."""
    outermost = (place for role in (OWN, HELPER) for place in reversed(view.places) if place.role == role)
    return next((place.function for place in outermost), None)


def _report_stacks(
    report: Report,
    views: Dict[int, ThreadView],
    states: Dict[int, str],
    culprits: Set[int],
    facts: Optional[ProcessFacts],
    open_stacks: int,
) -> None:
    alike: Dict[Tuple[object, ...], List[ThreadView]] = {}
    for tid, view in views.items():
        calls = tuple(place.pc for place in view.places if place.role != RUNTIME)
        waits_for = view.wait.address if view.lock else view.wait.call
        alike.setdefault((tid in culprits, states[tid], waits_for, calls), []).append(view)
    groups = sorted(
        alike.values(),
        key=lambda group: (
            group[0].tid not in culprits,
            STATES.index(states[group[0].tid]),
            -len(group),
        ),
    )
    # Once there is a culprit, a screen of idle threads only hides it.
    active = sum(states[group[0].tid] != "idle" for group in groups)
    shown = max(active, _FEWEST_ROWS) if culprits else None
    rows = report.table("stacks", _STACK_COLUMNS, "Threads, with identical stacks folded", first_rows=shown)
    for position, group in enumerate(groups):
        view, tids = group[0], [each.tid for each in group]
        doings = {words.doing(each, facts) for each in group}
        doing = doings.pop() if len(doings) == 1 else f"waits in {view.wait.call}"
        rows.append(
            {
                "threads": len(group),
                "tids": tids,
                "state": states[view.tid],
                "entry": _entry(view),
                "function": view.own_place.function,
                "wait": view.wait.kind,
                "doing": doing,
                "frames": [place.row() for place in view.places],
            }
        )
        who = f"{len(tids):,} threads ({_some(tids)})" if len(tids) > 1 else f"Thread {view.tid}"
        is_open = states[view.tid] != "idle" and position < open_stacks
        title = f"{who} in {view.own_place.function}: {doing}"
        if view.involved and len(group) == 1:
            title += f" ({', '.join(f'{kind} {id_}' for kind, id_ in view.involved.items())})"
        report.blocks.append(Listing(title, listing(view.places), is_open))
