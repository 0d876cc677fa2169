"""Each cause of a hang, as a finding."""

from typing import AbstractSet, Any, Sequence

from gdbext.base import units
from gdbext.linux.process_facts import Child
from gdbext.report import Report
from gdbext.triage.hang.analysis import Hang
from gdbext.triage.hang.verdicts import Cause
from gdbext.views import locks as lock_words
from gdbext.views.hang import words
from gdbext.waits.peers import Peers
from gdbext.waits.survey import Lock, SurveyedThread

_RESTART = (
    "Keep a copy with `gdbext snapshot`, restart the daemon, and send a `triage` report to its developers."
)
_WATCH_LIVE = "Run `gdbext hang-explain -p PID` on the running daemon, which watches it for a few seconds."
_FORGOTTEN = "the function that took it has returned, so it likely missed an unlock"
_ADVICE = {
    "stalled": f"Rule out a slow peer with a longer --watch. {_RESTART}",
    "blocked-in-call": "Look at the other end: a full pipe, a peer that does not answer, or a locked file.",
    "stuck-in-io": "Check the file system that it uses, such as an NFS mount of the state or log folder.",
    "lock-held-too-long": "Clear what that thread waits for. "
    "If it is idle, it missed an unlock, and only a restart helps.",
    "lock-contended": "Readers keep the lock between them. The log may show who sends so many requests.",
    "lock-held-elsewhere": "Look at that process.",
    "dead-child": "If the daemon depends on that helper, restart it.",
}


def show(hang: Hang, report: Report) -> None:
    findings = _Findings(hang, report)
    for cause in hang.verdict.causes:
        findings.add(cause)
    for threads, waiting, is_holder in hang.verdict.doubts:
        doubt = findings.activity(threads, waiting, with_duty=not is_holder)
        report.gap("one-look", f"one look cannot tell busy from stuck: {doubt}", _WATCH_LIVE)


class _Findings:
    def __init__(self, hang: Hang, report: Report) -> None:
        self._hang = hang
        self._report = report
        self._facts = hang.threads.facts
        self._watched = units.duration(hang.progress.seconds if hang.progress else 0)

    def add(self, cause: Cause) -> None:
        code, _, threads, waiting, *_ = cause
        if cause.lock and cause.waiter:
            self._lock(cause, cause.lock, f"{_queue(waiting)}, such as {words.who(cause.waiter)}")
        elif cause.child:
            self._child(cause, cause.child)
        elif code == "process-stopped":
            advice = f"`kill -CONT {self._facts and self._facts.pid}` lets it go on."
            self._find(cause, "the whole process is stopped by a signal", advice)
        elif code == "deadlock":
            self._deadlock(cause)
        elif code == "spinning":
            self._spinning(cause)
        elif code == "stuck-in-io":
            message = f"{words.who(threads[0])} has been in uninterruptible I/O for {self._watched}"
            self._find(cause, message + _holding(threads, waiting), waiting=len(waiting))
        elif code in ("stalled", "blocked-in-call"):
            self._find(cause, f"{self.activity(threads, waiting, True)}; no progress in {self._watched}")
        else:
            lasting = f", and none got on in {self._watched}" if self._hang.progress else ""
            self._find(cause, self.activity(threads, waiting, False) + lasting, waiting=len(waiting))

    def _find(self, cause: Cause, message: str, advice: str = "", **details: Any) -> None:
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
        return f"{words.who(thread)} {words.doing(thread, self._facts)}"

    def activity(self, threads: Sequence[SurveyedThread], waiting: AbstractSet[int], with_duty: bool) -> str:
        duty = f"; it is {threads[0].duty}" if with_duty and threads[0].duty else ""
        return self._doing(threads[0]) + _holding(threads, waiting) + duty

    def _deadlock(self, cause: Cause) -> None:
        tids, links = [thread.tid for thread in cause.threads], []
        locks = [thread.lock for thread in cause.threads if thread.lock]
        for thread, holder in zip(cause.threads, tids[1:] + tids[:1]):
            who = "it holds itself" if holder == thread.tid else f"thread {holder} holds"
            held = f", which {who}" + " (inferred)" * thread.lock.is_inferred if thread.lock else ""
            held += f" ({_FORGOTTEN})" if thread.lock and thread.lock.is_forgotten else ""
            links.append(self._doing(thread) + held)
        self._find(
            cause._replace(threads=()),
            f"deadlock: {'; '.join(links)}"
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
        where = str(loop) if own is loop else f"{loop.function}, called from {own}"
        message = f"thread {thread.tid} loops in {where}{_holding(cause.threads, cause.waiting)}"
        message += f"; {endless.evidence}" if endless else f"; it has run for {self._watched} without a pause"
        self._find(
            cause,
            message,
            _RESTART if endless else f"Rule out a long task with a longer --watch. {_RESTART}",
            function=own.function,
            loop_function=loop.function,
            cpu_seconds=round(progress.cpu_seconds[thread.tid], 2) if progress else None,
            waiting=len(cause.waiting),
        )

    def _child(self, cause: Cause, child: Child) -> None:
        name, resume = f"child {child.pid} ({child.name})", f"`kill -CONT {child.pid}` lets it go on."
        if cause.code == "dead-child":
            self._find(cause, f"{name} has ended, and the daemon has not collected it")
        elif not cause.threads:
            self._find(cause, f"{name} is stopped by a signal, and cannot answer the daemon", resume)
        elif cause.code == "child-stopped":
            self._find(cause, self._doing(cause.threads[0]), resume)
        else:
            end = Peers(cause.threads[0].wait, self._facts).own_write_end()
            self._find(
                cause,
                f"{self._doing(cause.threads[0])}; {words.child(child)} will never write to it, and no end of file "
                f"comes, as the daemon keeps the other end open itself (descriptor {end and end.descriptor})",
            )


def _holding(threads: Sequence[SurveyedThread], waiting: AbstractSet[int]) -> str:
    text = f" (like {units.plural(len(threads) - 1, 'other thread')})" if len(threads) > 1 else ""
    text += f" while it holds {lock_words.in_words(threads[0].holds)}" if threads[0].holds else ""
    return text + (f"; {_queue(waiting)}" if waiting else "")


def _queue(tids: AbstractSet[int], noun: str = "thread") -> str:
    return f"{units.plural(len(tids), noun)} {'waits' if len(tids) == 1 else 'wait'} as a result"
