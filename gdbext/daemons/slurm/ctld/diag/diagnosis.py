"""All that is read of the controller's requests and queues, and followed while it runs."""

import contextlib
from typing import Dict, Iterator, List, Optional, Sequence

from gdbext.base.errors import Incomplete
from gdbext.base.problems import Problems
from gdbext.cdata.memory import Memory
from gdbext.daemons.slurm.common import messages, patience
from gdbext.daemons.slurm.common.insight import frames
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.diag import accounting, agent, completing, flood, requests
from gdbext.daemons.slurm.ctld.diag.gauges import Gauges, Reading, gained
from gdbext.linux.process_facts import ProcessFacts
from gdbext.stacks.frames import Stack
from gdbext.waits.inquiry import Inquiry, Scene, Stall, still_waits

_EPILOG_COMPLETE = 6012
_STALEST_CLOCK = 600


class Diagnosis(Inquiry):
    def __init__(self, controller: Controller, stacks: Sequence[Stack]) -> None:
        self.problems = Problems()  # `slurm-diag` tells them; elsewhere `slurm-check` does
        self.names = controller.target.derived(messages.Names)
        self.patience, self._series = patience.of(controller), controller.series
        self.now, self._started = _now(controller, stacks), _boot_time(controller)
        # sdiag's "Data since", which midnight renews although the tables of RPCs go on.
        self.since = controller.noted_time("last_proc_req_start") or self._started
        self.readings: List[Reading] = []
        self.queue_columns: Dict[int, Dict[str, int]] = {}
        self.pool = requests.Pool()
        self.backlog: Optional[accounting.Backlog] = None
        self.queued: List[agent.Queued] = []
        self.held: List[completing.Held] = []
        self._gauges: Optional[Gauges] = None
        self.requests, self.sent = requests.in_flight(controller, stacks), agent.in_flight(controller, stacks)
        self._agent_tids, self._dbd_tids = agent.threads_of(stacks), accounting.talkers(stacks)
        self._waited: Dict[int, float] = {}  # by tid, the age at which each of `sent` was last seen
        self._first = controller.target.facts
        self._first_ages = _ages(self._first)
        snapshot = controller.target.snapshot
        self._pause = snapshot.pause_seconds if snapshot else None
        with self._reading("the counters"):
            self._gauges = Gauges(controller)
            self.readings.append(self._gauges.read(controller.memory, self.now))
            self.queue_columns = self._gauges.queue_columns()
            self.backlog = accounting.read(controller, self._gauges, self.now)
        with self._reading("the server threads"):
            self.pool = requests.pool(controller)
        with self._reading("the agent's queue"):
            self.queued.extend(agent.queued(controller))
        with self._reading("the completing jobs"):
            self.held = completing.find(controller, self.problems)
        self._still_held, self._controller, self._completing_nodes = self.held, controller, 0
        if not any(map(controller.target.has_types, controller.core_modules[:1])):
            with contextlib.suppress(Incomplete):
                self._completing_nodes = completing.nodes_completing(controller, controller.memory)

    @contextlib.contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        with self.problems.attempt(what), self.problems.surviving(what):
            yield

    def look(self, facts: ProcessFacts, memory: Memory, seconds_left: float) -> bool:
        now, end = facts.taken_at, facts.taken_at + seconds_left
        if self._pause is None:  # gdb has held it until now
            self._pause = now - self.now
        self._still_held = [each for each in self._still_held if each.is_still_held(memory)]
        if self._completing_nodes:
            self._completing_nodes &= completing.nodes_completing(self._controller, memory)
        ages = _ages(facts)
        waiting = {each.tid: ages[each.tid] for each in self.sent if each.tid in ages}
        self._waited.update(waiting)
        if self._gauges and self.readings:
            self.readings.append(self._gauges.read(memory, now))
        return (
            bool(waiting or self._completing_nodes)
            or any(still_waits(tid, self._first, facts) for tid in self._dbd_tids)
            or any(end - each.since >= each.early_limit(self.patience) for each in self._still_held)
            or bool(self.readings and self._are_counters_suspect())
        )

    def queue_lengths(self) -> Dict[str, int]:
        known = [("rpc", len(self.requests))]
        for first in self.readings[:1]:
            queues = (("agent", first.agent_queue), ("dbd", first.dbd_queue))
            known += [(name, length) for name, length in queues if length is not None]
        return dict(known)

    def _are_counters_suspect(self) -> bool:
        is_standing = accounting.is_standing(self.readings) or agent.is_long(self.readings[-1])
        return is_standing or flood.is_suspected(self.readings, self.requests)

    def stalls(self, scene: Scene) -> Iterator[Stall]:
        now = scene.facts.taken_at if scene.facts else self.now
        if self.readings:
            if scene.progress:
                load = flood.watched(self.readings, (self._pause or 0) * len(self.requests))
            else:
                load = flood.at_a_glance(self.readings[0], self._started, self.requests, scene)
            if load:
                yield from flood.stalls(load, self.requests, scene, self.names, self._series)
            waited = {
                each: max(self.seconds_at_first(each), self._waited.get(each.tid, 0)) for each in self.sent
            }
            unanswered = {
                each: seconds
                for each, seconds in waited.items()
                if seconds >= agent.silence_limit(self.patience)
                # A core may not tell its age, and then a long queue behind it must do.
                or (not (scene.facts or each.started) and agent.is_long(self.readings[0]))
            }
            yield from agent.stalls(
                self.queued, unanswered, self._agent_tids, self.readings, scene, self.names
            )
        if self.backlog:
            yield from accounting.stalls(self.backlog, self.readings, self._dbd_tids, scene, self.names)
        yield from completing.stalls(
            self._still_held, now, self.patience, self._do_others_end() if scene.progress else None
        )

        if self._completing_nodes and scene.progress and not self._do_others_end():
            yield completing.unknown_jobs(self._completing_nodes)

    def seconds_at_first(self, sent: agent.Sent) -> float:
        """Each has a thread of its own, whose age the kernel knows better."""
        return self._first_ages.get(sent.tid) or (max(self.now - sent.started, 0) if sent.started else 0)

    def _do_others_end(self) -> bool:
        reports = gained(self.readings[-1].by_type, self.readings[0].by_type) if self.readings else {}
        return len(self._still_held) < len(self.held) or bool(
            _EPILOG_COMPLETE in reports and reports[_EPILOG_COMPLETE].requests
        )


def _ages(facts: Optional[ProcessFacts]) -> Dict[int, float]:
    return {each.tid: facts.age_of(each.start_ticks) or 0 for each in facts.threads} if facts else {}


def _boot_time(controller: Controller) -> int:
    with contextlib.suppress(Incomplete):
        return controller.variable("slurmctld_config").number("boot_time")
    return 0


def _now(controller: Controller, stacks: Sequence[Stack]) -> float:
    facts, latest = controller.target.facts, controller.now
    if facts:
        return facts.taken_at
    noted = [latest]
    # The main loop times each of its turns. A stripped build has no name for that timeval, but it has the shape.
    for stack in (each for each in stacks if each.tid == controller.target.pid):
        words = frames.words(stack, 0)
        times = (seconds for seconds, micro in zip(words, words[1:]) if 0 < micro < 1_000_000)
        noted += [seconds for seconds in times if 0 < seconds - latest < _STALEST_CLOCK]
    return max(noted)
