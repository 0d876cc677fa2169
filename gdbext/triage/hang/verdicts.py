"""From who waits for whom, to the few threads and locks that are the cause."""

from typing import Any, Dict, List, Optional, Sequence, Set, Tuple

from gdbext.base import units
from gdbext.base.problems import ERROR, NOTE, WARNING
from gdbext.linux.process_facts import ProcessFacts
from gdbext.report import Report
from gdbext.target.debugger import Debugger
from gdbext.views.hang import words
from gdbext.waits import calls, held_locks, looping_function
from gdbext.waits.progress import Progress
from gdbext.waits.survey import Lock, ThreadView

_RESTART = (
    "Keep a copy with `gdbext snapshot`, restart the daemon, and send a `triage` report to its developers."
)
_WATCH_LIVE = "Run `gdbext hang-explain -p PID` on the running daemon, which watches it for a few seconds."
_FORGOTTEN = "the function that took it has returned, so it likely missed an unlock"
_FEW = 3


class Judge:
    def __init__(
        self,
        debugger: Debugger,
        views: Dict[int, ThreadView],
        progress: Optional[Progress],
        facts: Optional[ProcessFacts],
        report: Report,
    ) -> None:
        self._debugger = debugger
        self._views = views
        self._progress = progress
        self._facts = facts
        self._report = report
        # With no thread at work, nothing is about to change: one look is then proof enough.
        self._is_quiet = all(view.wait.kind not in (calls.RUNNING, calls.CALL) for view in views.values())
        self.blocked = {
            tid for tid, view in views.items() if view.lock and (progress is None or tid in progress.stuck)
        }
        self.culprits: Set[int] = set()
        self._stalls: List[Tuple[List[ThreadView], str]] = []
        self._doubts: List[Tuple[int, str]] = []  # how many threads wait, and for what that may yet end

    def run(self) -> None:
        progress = self._progress
        if progress and progress.is_stopped:
            advice = f"`kill -CONT {progress.facts.pid}` lets it go on."
            self._report.find("process-stopped", ERROR, "the whole process is stopped by a signal", advice)
            return
        for cycle in self._cycles():
            self._deadlock(cycle)
        locks = {lock.address: lock for lock in (self._views[tid].lock for tid in self.blocked) if lock}
        for lock in locks.values():
            if not lock.holders:
                self._abandoned(lock)
        for alike in self._undecided():
            self._judge_threads(alike)
        # Behind a proven cause, a stalled request is only a symptom.
        is_proven = any(finding.severity == ERROR for finding in self._report.problems.findings)
        for alike, message in self._stalls:
            self.blocked.update(view.tid for view in alike)
            if not is_proven:
                advice = f"Rule out a slow peer with a longer --watch. {_RESTART}"
                self._find("stalled", WARNING, message, advice, alike[0])
        if self._report.status != "findings":
            for _, doubt in sorted(self._doubts, reverse=True)[:_FEW]:
                self._report.gap("one-look", f"one look cannot tell busy from stuck: {doubt}", _WATCH_LIVE)
        self._note_children()

    def _note_children(self) -> None:
        children = self._facts.children if self._facts else []
        is_named = any(finding.code == "child-stopped" for finding in self._report.problems.findings)
        for child in [each for each in children if each.state == "T" and not is_named][:_FEW]:
            message = f"child {child.pid} ({child.name}) is stopped by a signal, and cannot answer the daemon"
            self._report.find("child-stopped", NOTE, message, f"`kill -CONT {child.pid}` lets it go on.")
        for child in [each for each in children if each.state == "Z"][:_FEW]:
            message = f"child {child.pid} ({child.name}) has ended, and the daemon has not collected it"
            self._report.find(
                "dead-child", NOTE, message, "If the daemon depends on that helper, restart it."
            )

    def _undecided(self) -> List[List[ThreadView]]:
        """Threads that wait for no lock, grouped so that one finding speaks for all that are stuck alike."""
        groups: Dict[object, List[ThreadView]] = {}
        for tid, view in self._views.items():
            if tid not in self.culprits and view.lock is None:
                has_moved = (
                    self._progress and tid not in self._progress.stuck and tid not in self._progress.spinning
                )
                place = view.endless_loop.evidence if view.endless_loop else tuple(view.places)
                # The other workers of a pool are not to blame for the one that kept a lock.
                is_idle_holder = view.wait.kind == calls.IDLE and bool(view.holds)
                groups.setdefault((place, has_moved, is_idle_holder), []).append(view)
        return [sorted(group, key=lambda view: not view.holds) for group in groups.values()]

    def _find(
        self, code: str, severity: str, message: str, advice: str, view: ThreadView, **more: Any
    ) -> None:
        self.culprits.add(view.tid)
        details = {"tid": view.tid, "function": view.own_place.function, "locks_held": view.holds, **more}
        details["involved"] = view.involved
        self._report.find(code, severity, message, advice, **details)

    def _blockers(self, tid: int) -> List[int]:
        view = self._views[tid]
        is_waiting = tid in self.blocked or view.wait.kind == calls.JOIN
        return [blocker for blocker in view.blockers if blocker in self._views] if is_waiting else []

    def _behind(self, tids: Sequence[int]) -> Set[int]:
        """The threads that wait for a lock because of these, directly or not."""
        found = set(tids)
        while True:
            more = {
                tid for tid in self._views if tid not in found and found.intersection(self._blockers(tid))
            }
            if not more:
                return found.difference(tids) & self.blocked
            found |= more

    def _cycles(self) -> List[List[int]]:
        cycles: List[List[int]] = []
        for start in sorted({blocker for tid in self._views for blocker in self._blockers(tid)}):
            paths, seen = [[start]], {tid for cycle in cycles for tid in cycle}
            while paths and start not in seen:
                path = paths.pop(0)
                for blocker in self._blockers(path[-1]):
                    if blocker in seen:
                        continue
                    seen.add(blocker)
                    if blocker == start:
                        cycles.append(path)
                    else:
                        paths.append([*path, blocker])
        return cycles

    def _deadlock(self, cycle: List[int]) -> None:
        views = [self._views[tid] for tid in cycle]
        is_inferred = any(view.lock and view.lock.is_inferred for view in views)
        if is_inferred and not (self._progress or self._is_quiet):
            return
        links = []
        for view, holder in zip(views, cycle[1:] + cycle[:1]):
            who = "it holds itself" if holder == view.tid else f"thread {holder} holds"
            held = f", which {who}" + " (inferred)" * view.lock.is_inferred if view.lock else ""
            held += f" ({_FORGOTTEN})" if view.lock and view.lock.is_forgotten else ""
            links.append(f"{words.thread(view)} {words.doing(view, self._facts)}{held}")
        behind = self._behind(cycle)
        message = f"deadlock: {'; '.join(links)}" + (f"; {_queue(behind, 'more thread')}" if behind else "")
        self.culprits.update(cycle)
        locks = [view.lock.name for view in views if view.lock]
        self._report.find(
            "deadlock",
            ERROR,
            message,
            _RESTART,
            tids=cycle,
            locks=locks,
            waiting=len(behind),
            inferred=is_inferred,
        )

    def _abandoned(self, lock: Lock) -> None:
        waiters = [self._views[tid] for tid in sorted(self.blocked) if self._views[tid].lock is lock]
        tids = [view.tid for view in waiters]
        waiting = self._behind(tids).union(tids)
        queue = f"{_queue(waiting)}, such as {words.thread(waiters[0])}"
        is_proven = bool(self._progress) or self._is_quiet
        details = {"lock": lock.name, "address": hex(lock.address), "waiting": len(waiting)}
        if lock.state.owner and waiters[0].wait.is_shared:
            message = f"{lock.name} is held by thread {lock.state.owner} of another process; {queue}"
            severity = WARNING if self._progress else NOTE
            self._report.find("lock-held-elsewhere", severity, message, "Look at that process.", **details)
        elif lock.state.owner:
            message = f"{lock.name} is held by thread {lock.state.owner}, which no longer exists; {queue}"
            self._report.find(
                "lock-owner-gone", ERROR, message, _RESTART, owner_tid=lock.state.owner, **details
            )
        elif lock.state.is_held and is_proven:
            held = f"has {units.plural(lock.state.readers, 'reader')}" if lock.state.readers else "is locked"
            message = f"{lock.name} {held}, but no thread is seen to hold it: likely a missed unlock; {queue}"
            self._report.find("lock-never-released", ERROR, message, _RESTART, **details)
        elif self._progress:
            message = (
                f"{lock.name} is free, but its waiters were never woken, so it is likely damaged; {queue}"
            )
            self._report.find("lock-never-released", ERROR, message, _RESTART, **details)

    def _judge_threads(self, alike: List[ThreadView]) -> None:
        view, tids = alike[0], [each.tid for each in alike]
        progress, behind = self._progress, self._behind(tids)
        is_stuck = progress is None or view.tid in progress.stuck
        holding = f" (like {units.plural(len(alike) - 1, 'other thread')})" if len(alike) > 1 else ""
        holding += f" while it holds {held_locks.in_words(view.holds)}" if view.holds else ""
        holding += f"; {_queue(behind)}" if behind else ""
        doing = f"{words.thread(view)} {words.doing(view, self._facts)}"
        if view.tid in progress.spinning if progress else view.endless_loop:
            self._spinning(view, holding, len(behind))
        elif progress and view.tid in progress.uninterruptible:
            message = f"{words.thread(view)} has been in uninterruptible I/O for {self._watched}{holding}"
            advice = "Check the file system that it uses, such as an NFS mount of the state or log folder."
            self._find("stuck-in-io", ERROR, message, advice, view, waiting=len(behind))
        elif behind and (view.wait.kind != calls.JOIN or view.holds):
            self._holder(view, doing + holding, behind)
        elif is_stuck and not self._waits_for_child(view, doing):
            self._sleepers(alike, doing + holding)
        if view.tid in self.culprits:
            self.culprits.update(tids)

    def _sleepers(self, alike: List[ThreadView], doing: str) -> None:
        """Nobody waits for them, but they may not be meant to sleep for long."""
        view = alike[0]
        if view.wait.kind not in (calls.RUNNING, calls.CALL) and not view.duty:
            return
        message = f"{doing}; it is {view.duty}" if view.duty else doing
        if self._progress is None:
            self._doubts.append((0, message))
        elif view.wait.kind == calls.CALL:
            advice = "Look at the other end: a full pipe, a peer that does not answer, or a locked file."
            self._find("blocked-in-call", WARNING, f"{message}; no progress in {self._watched}", advice, view)
        else:
            self._stalls.append((alike, f"{message}; no progress in {self._watched}"))

    @property
    def _watched(self) -> str:
        return units.duration(self._progress.seconds if self._progress else 0)

    def _spinning(self, view: ThreadView, holding: str, waiting: int) -> None:
        progress, endless = self._progress, view.endless_loop
        lowest = max(progress.spinning[view.tid] if progress else 0, endless.level if endless else 0)
        visited = {*(progress.visited[view.tid] if progress else ()), *(endless.code if endless else ())}
        loop, own, where = looping_function.locate(self._debugger, view, lowest, visited)
        message = f"thread {view.tid} loops in {where}{holding}"
        message += f"; {endless.evidence}" if endless else f"; it has run for {self._watched} without a pause"
        self._find(
            "spinning",
            ERROR if waiting or endless else WARNING,
            message,
            _RESTART if endless else f"Rule out a long task with a longer --watch. {_RESTART}",
            view,
            function=own.function,
            loop_function=loop.function,
            cpu_seconds=round(progress.cpu_seconds[view.tid], 2) if progress else None,
            waiting=waiting,
        )

    def _holder(self, view: ThreadView, message: str, behind: Set[int]) -> None:
        awaited = filter(None, (self._views[tid].lock for tid in behind))
        locks = [lock for lock in awaited if view.tid in lock.holders]
        is_sure = any(not lock.is_inferred or len(lock.holders) == 1 for lock in locks)
        if view.wait.kind == calls.RUNNING and not self._progress:
            self._doubts.append((len(behind), message))
        elif view.wait.kind == calls.IDLE and locks and all(_is_left_locked(x, view) for x in locks):
            waiter = next(self._views[tid] for tid in sorted(behind) if self._views[tid].lock is locks[0])
            message = (
                f"{locks[0].name} is held by thread {view.tid}, which is idle in {view.own_place}: {_FORGOTTEN}; "
                f"{_queue(behind)}, such as {words.thread(waiter)}"
            )
            self._find(
                "lock-never-released", ERROR, message, _RESTART, view, lock=locks[0].name, waiting=len(behind)
            )
        elif not self._progress or is_sure or view.tid in self._progress.stuck:
            advice = "Clear what that thread waits for. If it is idle, it missed an unlock, and only a restart helps."
            message += f", and none got on in {self._watched}" if self._progress else ""
            severity = ERROR if self._progress else WARNING
            self._find("lock-held-too-long", severity, message, advice, view, waiting=len(behind))
        else:
            message += f", and none got on in {self._watched}"
            advice = "Readers keep the lock between them. The log may show who sends so many requests."
            self._find("lock-contended", WARNING, message, advice, view, waiting=len(behind))

    def _waits_for_child(self, view: ThreadView, doing: str) -> bool:
        facts = self._facts
        stopped = words.stopped_peers(view, facts)
        if stopped:
            self._find("child-stopped", WARNING, doing, f"`kill -CONT {stopped[0].pid}` lets it go on.", view)
            return True
        file = words.open_file(view, facts)
        if not (facts and file and file.kind == "pipe" and view.wait.kind == calls.READ):
            return False
        own_ends = [each for each in facts.open_files if each.inode == file.inode and each.flags & 3 == 1]
        is_dead = bool(own_ends and facts.children) and all(child.state == "Z" for child in facts.children)
        if is_dead:
            message = (
                f"{doing}; {words.child(facts.children[0])} will never write to it, and no end of file comes, as "
                f"the daemon keeps the other end open itself (descriptor {own_ends[0].descriptor})"
            )
            self._find("waits-for-dead-child", ERROR, message, _RESTART, view)
        return is_dead


def _is_left_locked(lock: Lock, holder: ThreadView) -> bool:
    return not holder.is_locking if lock.is_named else lock.is_forgotten


def _queue(tids: Set[int], noun: str = "thread") -> str:
    return f"{units.plural(len(tids), noun)} {'waits' if len(tids) == 1 else 'wait'} as a result"
