"""Each cause of a hang, as a finding."""

import errno
from typing import AbstractSet, Any, Dict, List, Sequence

from gdbext.base import units
from gdbext.linux.process_facts import Child
from gdbext.report import Report
from gdbext.stacks.frames import OWN
from gdbext.triage.hang.analysis import Hang
from gdbext.triage.hang.causes import Cause
from gdbext.views import locks as lock_words
from gdbext.views.hang import chains, queues, stalls, words
from gdbext.waits import calls
from gdbext.waits.chains import Neighbours
from gdbext.waits.failures import Failure
from gdbext.waits.inquiry import UNSURE
from gdbext.waits.threads import Lock, SurveyedThread

_RESTART = (
    "Keep a copy with `gdbext snapshot`, restart the daemon, and send a `triage` report to its developers."
)
_WATCH_LIVE = "Run `gdbext hang-explain -p PID` on the running daemon, which watches it for a few seconds."
_FORGOTTEN = "the function that took it has returned, so it likely missed an unlock"
_MOST_NAMED = 4
_ADVICE = {
    "stalled": f"Rule out a slow peer with a longer --watch. {_RESTART}",
    "blocked-in-call": "Look at the other end: a full pipe, a peer that does not answer, or a locked file.",
    "stuck-in-io": "Check the file system that it uses, such as an NFS mount of the state or log folder.",
    "lock-held-too-long": "Clear what that thread waits for. If nothing will come, only a restart helps.",
    "crawling": "Find out why the holder's wait runs to its time limit.",
    "keeps-failing": "Clear the cause of that error, and the loop should go on.",
    "peer-stuck": "Look at the other end.",
    "work-untaken": f"No thread takes it; the table shows what each does instead. {_RESTART}",
    "request-unanswered": "The table shows what each thread waits for. A long query or poll looks the same.",
    "lock-contended": "Readers keep the lock between them. The log may show who sends so many requests.",
    "lock-held-elsewhere": "Look at that process.",
    "dead-child": "If the daemon depends on that helper, restart it.",
}


def show(hang: Hang, report: Report) -> None:
    findings = _Findings(hang, report)
    show_findings(hang, report)
    for threads, waiting, is_holder, standing in hang.verdict.doubts:
        doubt = findings.activity(threads, waiting, not is_holder) if threads else queues.in_words(standing)
        if hang.progress is None:
            report.gap("one-look", f"one look cannot tell busy from stuck: {doubt}", _WATCH_LIVE)
            continue
        account = hang.verdict.accounts[threads[0].tid]
        advice = f"A longer --watch may tell. {chains.advice(account.chain) or ''}".strip()
        report.gap("unaccounted", f"{doubt}: {words.evidence(threads[0], account)}", advice)


def show_findings(hang: Hang, report: Report) -> None:
    """With the stalls that are not yet certain, but without the doubts about single threads."""
    told = [each for each in hang.verdict.stalls if each.severity != UNSURE]
    findings = _Findings(hang, report)
    stalls.show([each for each in told if each.is_stuck], report)
    for cause in hang.verdict.causes:
        findings.add(cause)
    stalls.show([each for each in told if not each.is_stuck], report)
    for stall in hang.verdict.stalls:
        if stall.severity == UNSURE:
            report.gap(
                "unaccounted" if hang.progress else "one-look",
                stalls.message(stall),
                stall.advice if hang.progress else _WATCH_LIVE,
            )


class _Findings:
    def __init__(self, hang: Hang, report: Report) -> None:
        self._hang = hang
        self._report = report
        self._facts = hang.threads.facts
        self._neighbours = Neighbours(self._facts)
        self._watched = units.duration(hang.progress.seconds if hang.progress else 0)

    def add(self, cause: Cause) -> None:
        code, _, threads, waiting, *_ = cause
        progress = self._hang.progress
        if cause.queues:
            lasting = f"; nothing moved in {self._watched}" if progress else ""
            self._find(cause, queues.in_words(cause.queues) + lasting, **queues.details(cause.queues))
        elif code == "wait-never-ends":
            self._forsaken(cause)
        elif code == "crawling" and cause.lock and progress:
            count = progress.handovers[cause.lock.address]
            message = f"{cause.lock.name} changed hands only {units.plural(count, 'time')} in {self._watched}"
            message += ", as each holder sits out a wait" + (
                f"; {_queue(waiting)}, such as {words.who(cause.waiter)}"
                if cause.waiter
                else f": {self.activity(threads, waiting, False)}"
            )
            self._find(cause, message, lock=cause.lock.name, waiting=len(waiting), handovers=count)
        elif code == "keeps-failing" and progress:
            failure = progress.failures[threads[0].tid]
            message = (
                f"{words.who(threads[0])} gets nowhere{_holding(threads, waiting)}: {words.failure(failure)}"
            )
            self._find(cause, message, waiting=len(waiting), **_failure_details(failure))
        elif cause.lock and cause.waiter:
            self._lock(cause, cause.lock, f"{_queue(waiting)}, such as {words.who(cause.waiter)}")
        elif cause.child:
            self._child(cause, cause.child)
        elif code == "process-stopped":
            advice = f"`kill -CONT {self._facts and self._facts.pid}` lets it go on."
            self._find(cause, "the whole process is stopped by a signal", advice)
        elif code == "child-stopped":
            self._find(cause._replace(chain=[]), self._doing(threads[0]), chains.advice(cause.chain) or "")
        elif code == "deadlock" and cause.chain:
            message = f"deadlock: {self.activity(threads, waiting, False)}; {chains.last_link(cause.chain)}"
            details = {
                "tids": [each.tid for each in threads],
                "locks": [],
                "waiting": len(waiting),
                "inferred": False,
            }
            self._find(cause._replace(chain=[]), message, "", **details, chain=chains.rows(cause.chain))
        elif code == "deadlock":
            self._deadlock(cause)
        elif code == "spinning":
            self._spinning(cause)
        elif code == "stuck-in-io":
            message = f"{words.who(threads[0])} has been in uninterruptible I/O for {self._watched}"
            self._find(cause, message + _holding(threads, waiting), waiting=len(waiting))
        elif code in ("stalled", "blocked-in-call", "peer-stuck"):
            lasting = f"; no progress in {self._watched}" if progress else ""
            self._find(cause, self.activity(threads, waiting, True) + lasting, waiting=len(waiting))
        else:
            lasting = f", and none got on in {self._watched}" if self._hang.progress else ""
            self._find(cause, self.activity(threads, waiting, False) + lasting, waiting=len(waiting))

    def _find(self, cause: Cause, message: str, advice: str = "", **details: Any) -> None:
        own = cause.lead
        if own:
            cause = cause._replace(chain=own.chain or cause.chain)
            details.update(own.details)
            advice = stalls.advice(own._replace(chain=cause.chain)) or advice
        if cause.chain:
            details["chain"], lead = chains.rows(cause.chain), chains.last_link(cause.chain)
            message, advice = (
                f"{lead}: {message}" if lead else message,
                advice or chains.advice(cause.chain) or "",
            )
        if own:
            message = f"{own.message}; {message}"
        if cause.threads:
            thread = cause.threads[0]
            details = {
                "tid": thread.tid,
                "function": thread.own_place.function,
                "locks_held": list(map(lock_words.name, thread.holds)),
                **details,
            }
            details["involved"] = self._hang.threads.involved.get(thread.tid, {})
        self._report.find(
            cause.code, cause.severity, message, advice or _ADVICE.get(cause.code, _RESTART), **details
        )

    def _doing(self, thread: SurveyedThread) -> str:
        return f"{words.who(thread)} {words.doing(thread, self._facts, self._neighbours)}"

    def activity(self, threads: Sequence[SurveyedThread], waiting: AbstractSet[int], with_duty: bool) -> str:
        duty = f"; it is {threads[0].duty}" if with_duty and threads[0].duty else ""
        return self._doing(threads[0]) + _holding(threads, waiting) + duty

    def _deadlock(self, cause: Cause) -> None:
        tids, links = [thread.tid for thread in cause.threads], []
        locks = [thread.lock for thread in cause.threads if thread.lock]
        for thread, holder in zip(cause.threads, tids[1:] + tids[:1]):
            who = "it holds itself" if holder == thread.tid else f"thread {holder} holds"
            if thread.lock and thread.wait.kind == calls.ONCE and holder == thread.tid:
                inside = [place.function for place in thread.places if place.role == OWN][:3]
                who = f"it runs itself, and has entered again through {' < '.join(inside)}"
            held = f", which {who}" + " (inferred)" * thread.lock.is_inferred if thread.lock else ""
            held += f" ({_FORGOTTEN})" if thread.lock and thread.lock.is_forgotten and len(tids) == 1 else ""
            callers = [place.function for place in thread.places if place.role == OWN][1:2]
            under = f", under {callers[0]}," if callers and len(tids) > 1 else ""
            links.append(
                f"{words.who(thread)}{under} {words.doing(thread, self._facts, self._neighbours)}{held}"
            )
        self._find(
            cause._replace(threads=()),
            f"{'livelock' if all(each.wait.is_retried for each in cause.threads) else 'deadlock'}: {'; '.join(links)}"
            + (f"; {_queue(cause.waiting, 'more thread')}" if cause.waiting else ""),
            tids=tids,
            locks=[lock.name for lock in locks],
            waiting=len(cause.waiting),
            inferred=any(lock.is_inferred for lock in locks),
        )

    def _lock(self, cause: Cause, lock: Lock, queue: str) -> None:
        state, details = (
            lock.state,
            {"lock": lock.name, "address": hex(lock.address), "waiting": len(cause.waiting)},
        )
        if cause.threads:
            del details["address"]
            holder = cause.threads[0]
            what = f"is held by thread {holder.tid}, which is idle in {holder.own_place}: {_FORGOTTEN}"
        elif cause.code == "lock-held-elsewhere":
            what = f"is held by thread {state.owner} of another process"
        elif state.owner:
            details = {"owner_tid": state.owner, **details}
            what = f"is held by thread {state.owner}, which no longer exists"
        elif state.is_held:
            what = f"has {units.plural(state.readers, 'reader')}" if state.readers else "is locked"
            what += ", but no thread is seen to hold it: likely a missed unlock"
        else:
            what = "is free, but its waiters were never woken, so it is likely damaged"
        self._find(cause, f"{lock.name} {what}; {queue}", "", **details)

    def _spinning(self, cause: Cause) -> None:
        thread, progress = cause.threads[0], self._hang.progress
        (loop, own), endless = self._hang.loops[thread.tid], thread.endless_loop
        if loop:
            where = str(loop) if own is loop else f"{loop.function}, called from {own}"
        else:
            where = f"code that it reached after the stop, when it still waited in {own}"
        message = f"thread {thread.tid} loops in {where}{_holding(cause.threads, cause.waiting)}"
        failure = progress.failures.get(thread.tid) if progress else None
        naps = progress.naps_per_second.get(thread.tid) if progress else None
        pace = (
            f"it goes round {naps:,.0f} times a second"
            if naps
            else f"it has run for {self._watched} without a pause"
        )
        message += f"; {endless.evidence if endless else pace}" + (
            f", and {words.failure(failure)}" if failure else ""
        )
        advice = _RESTART if endless or failure else f"Rule out a long task with a longer --watch. {_RESTART}"
        self._find(
            cause,
            message,
            advice if loop else "Run the command again to see where it loops, and what it holds.",
            function=own.function,
            loop_function=(loop or own).function,
            cpu_seconds=round(progress.cpu_seconds[thread.tid], 2) if progress else None,
            waiting=len(cause.waiting),
            **(_failure_details(failure) if failure else {}),
        )

    def _forsaken(self, cause: Cause) -> None:
        alike: Dict[object, List[SurveyedThread]] = {}
        for thread in cause.threads:
            alike.setdefault((thread.wait.address, tuple(thread.places)), []).append(thread)
        parts = []
        for threads in sorted(alike.values(), key=len, reverse=True)[:_MOST_NAMED]:
            first = threads[0]
            callers = [place.function for place in first.places if place.role == OWN][1:2]
            part = (
                self._doing(first)
                + "".join(f", under {caller}" for caller in callers)
                + _holding(threads, set())
            )
            arrived = sum(each.wait.address == first.wait.address for each in cause.threads)
            parts.append(
                part + (f", where {arrived} of {first.barrier_size} have come" if first.barrier_size else "")
            )
        message = f"no thread is left that could end these waits: {'; '.join(parts)}"
        message += f"; {_queue(cause.waiting, 'more thread')}" if cause.waiting else ""
        self._find(cause, message, tids=[each.tid for each in cause.threads], waiting=len(cause.waiting))

    def _child(self, cause: Cause, child: Child) -> None:
        name, resume = f"child {child.pid} ({child.name})", f"`kill -CONT {child.pid}` lets it go on."
        if cause.code == "dead-child":
            self._find(cause, f"{name} has ended, and the daemon has not collected it")
        elif not cause.threads:
            self._find(cause, f"{name} is stopped by a signal, and cannot answer the daemon", resume)
        else:
            end = cause.chain[0].channel and cause.chain[0].channel.ends[0]
            self._find(
                cause._replace(chain=[]),
                f"{self._doing(cause.threads[0])}; {words.child(child)} will never write to it, and no end of file "
                f"comes, as the daemon keeps the other end open itself (descriptor {end and end.descriptor})",
            )


def _failure_details(failure: Failure) -> Dict[str, Any]:
    return {"call": failure.call, "error": errno.errorcode.get(failure.error, "EOF")}


def _holding(threads: Sequence[SurveyedThread], waiting: AbstractSet[int]) -> str:
    text = f" (like {units.plural(len(threads) - 1, 'other thread')})" if len(threads) > 1 else ""
    text += f" while it holds {lock_words.in_words(threads[0].holds)}" if threads[0].holds else ""
    return text + (f"; {_queue(waiting)}" if waiting else "")


def _queue(tids: AbstractSet[int], noun: str = "thread") -> str:
    return f"{units.plural(len(tids), noun)} {'waits' if len(tids) == 1 else 'wait'} as a result"
