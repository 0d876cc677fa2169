"""The report on every thread: verdicts first, then locks, then stacks with identical ones folded."""

import collections
from typing import List, Optional

from gdbext.base import units
from gdbext.linux.process_facts import ProcessFacts
from gdbext.report import Column, FindingsHere, Listing, Report, Row
from gdbext.stacks.frames import HELPER, OWN
from gdbext.triage import known_bugs
from gdbext.triage.hang.analysis import IDLE, STATES, Hang, Threads
from gdbext.views.hang import causes, chains, words
from gdbext.views.stacks import frame_row, listing
from gdbext.waits.chains import Neighbours
from gdbext.waits.threads import Lock, SurveyedThread

_SHOWN_TIDS = 4
_MOST_COMPARED = 50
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


def show(hang: Hang, report: Report) -> None:
    causes.show(hang, report)
    for match in hang.known_bugs:
        known_bugs.note(report.problems, match)
    groups, progress = hang.threads.groups, hang.progress
    threads = [thread for group in groups for thread in group.threads]
    counts = collections.Counter(group.state for group in groups for _ in group.threads)
    report.summary.update(
        stuck=hang.verdict.is_stuck,
        signature=hang.signature,
        threads=len(threads),
        queue_lengths=hang.queue_lengths,
        **{f"{state}_threads": counts[state] for state in STATES},
        watched_seconds=round(progress.seconds, 2) if progress else 0,
    )
    report.blocks.append(FindingsHere())
    tally = ", ".join(f"{counts[state]:,} {state}" for state in STATES if counts[state])
    how = f"{progress.looks} looks in {units.duration(progress.seconds)}" if progress else "one look"
    report.say(f"{'No hang found. ' * hang.is_clean}{units.plural(len(threads), 'thread')}: {tally} ({how}).")
    if hang.is_clean:
        report.say(f"Looked at: {looked_at(hang.threads.facts)}.", "dim")
    followed = [(cause.lead and cause.lead.chain) or cause.chain for cause in hang.verdict.causes]
    followed += [stall.chain for stall in hang.verdict.stalls if stall.is_trouble]
    chain = next((each for each in followed if any(link.peer for link in each)), [])
    report.table("chain", chains.COLUMNS if chain else (), "The wait, followed to its end").extend(
        chains.rows(chain)
    )
    report.table("locks", _LOCK_COLUMNS, "Locks").extend(map(_lock_row, hang.locks))
    # Once there is a culprit, a screen of idle threads only hides it.
    shown = max(sum(group.state != IDLE for group in groups), _FEWEST_ROWS) if hang.verdict.culprits else None
    _show_groups(hang.threads, report, shown, _OPEN_STACKS)


def looked_at(facts: Optional[ProcessFacts]) -> str:
    around = facts.surroundings if facts else None
    if around is None:
        return "every thread's wait, but no sockets or peers, which this core does not hold"
    count = sum(channel.socket is not None for channel in around.channels)
    peers = units.plural(len(around.peers), "peer")
    return f"every thread's wait, {peers} and the queues of {units.plural(count, 'socket')}"


def show_stacks(threads: Threads, report: Report) -> None:
    report.summary["threads"] = sum(len(group.threads) for group in threads.groups)
    _show_groups(threads, report, None, 0)


def _lock_row(lock: Lock) -> Row:
    state = lock.state
    holders = lock.holders or ([state.owner] if state.owner else [])
    return {
        "lock": lock.name,
        "address": hex(lock.address),
        "held": "exclusive" if state.is_exclusive else "shared" if state.readers else "no",
        "readers": state.readers,
        "holders": holders,
        "held_by": _some(holders),
        "inferred": lock.is_inferred and bool(lock.holders),
        "waiting": len(lock.waiters),
        "waiters": lock.waiters,
    }


def _some(tids: List[int]) -> str:
    return ", ".join(map(str, tids[:_SHOWN_TIDS])) + (", ..." if len(tids) > _SHOWN_TIDS else "")


def _entry(thread: SurveyedThread) -> Optional[str]:
    """The thread's own outermost function, rather than that of the pool which ran it."""
    outermost = (place for role in (OWN, HELPER) for place in reversed(thread.places) if place.role == role)
    return next((place.function for place in outermost), None)


def _show_groups(threads: Threads, report: Report, first_rows: Optional[int], open_stacks: int) -> None:
    rows = report.table(
        "stacks", _STACK_COLUMNS, "Threads, with identical stacks folded", first_rows=first_rows
    )
    neighbours = Neighbours(threads.facts)
    for position, (alike, state, account) in enumerate(threads.groups):
        thread, tids = alike[0], [each.tid for each in alike]
        doings = {
            words.doing(each, threads.facts, neighbours, state != IDLE) for each in alike[:_MOST_COMPARED]
        }
        doing = doings.pop() if len(doings) == 1 else f"waits in {thread.wait.call}"
        rows.append(
            {
                "threads": len(alike),
                "tids": tids,
                "state": state,
                "entry": _entry(thread),
                "function": thread.own_place.function,
                "wait": thread.wait.kind,
                "doing": doing,
                "reason": account.reason.value,
                "evidence": words.evidence(thread, account),
                "waits_for": {
                    "tids": thread.blockers,
                    "pids": [link.peer.pid for link in account.chain if link.peer],
                },
                "frames": [frame_row(place) for place in thread.places],
            }
        )
        who = f"{len(tids):,} threads ({_some(tids)})" if len(tids) > 1 else f"Thread {thread.tid}"
        title, involved = f"{who} in {thread.own_place.function}: {doing}", threads.involved.get(thread.tid)
        if involved and len(alike) == 1:
            title += f" ({', '.join(f'{kind} {id_}' for kind, id_ in involved.items())})"
        report.blocks.append(Listing(title, listing(thread.places), state != IDLE and position < open_stacks))
