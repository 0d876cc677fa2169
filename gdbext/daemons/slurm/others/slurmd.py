"""slurmd: the jobs that it is ending, and the step daemons that it waits for."""

import contextlib
from typing import Dict, Iterator, List, Optional, Sequence

from gdbext.base import units
from gdbext.base.errors import UsageError
from gdbext.base.lazy import lazy
from gdbext.base.problems import WARNING
from gdbext.cdata.memory import Memory, decode
from gdbext.daemons.insight import Subject
from gdbext.daemons.slurm.common import patience, steps
from gdbext.daemons.slurm.common.insight.controller_link import ControllerLink
from gdbext.daemons.slurm.common.insight.hooks import SlurmInsight
from gdbext.daemons.slurm.common.process import SlurmProcess
from gdbext.daemons.slurm.others.waiters import Waiters
from gdbext.linux import process_facts, procfs
from gdbext.linux.process_facts import ProcessFacts
from gdbext.stacks.frames import Stack
from gdbext.waits import chains
from gdbext.waits.chains import Chain, Neighbours, State
from gdbext.waits.inquiry import Inquiry, Scene, Stall, still_waits


class SlurmdInsight(SlurmInsight):
    @lazy
    def _waiters(self) -> Waiters:
        return Waiters(self.process)

    def in_hand(self, stack: Stack) -> List[Subject]:
        job = self._waiters.job_of(stack)
        return super().in_hand(stack) + ([Subject("job", str(job), 0)] if job else [])

    def inquiries(self, stacks: Sequence[Stack]) -> List[Inquiry]:
        jobs = (
            (each.tid, self._waiters.job_of(each)) for each in stacks if each.level_of("run_command") is None
        )
        ending = _Steps(self.process, {tid: job for tid, job in jobs if job})
        return [*super().inquiries(stacks), ControllerLink(stacks), ending]


class _Steps(Inquiry):
    def __init__(self, process: SlurmProcess, ending: Dict[int, int]) -> None:
        """`ending` gives the job of each thread that is ending one, until it comes to the Epilog."""
        self._ending, self._first = ending, process.target.facts
        self._patience = patience.of(process)
        self._limit = self._patience.kill_wait + self._patience.message_timeout
        neighbours = Neighbours(self._first)
        asleep = self._first.threads if self._first else []
        self._asking = {
            each.tid for each in asleep if each.sleep and _step_at(neighbours.of_sleep(each.sleep))
        }

    def look(self, facts: ProcessFacts, memory: Memory, seconds_left: float) -> bool:
        ages = {each.tid: (facts.age_of(each.start_ticks) or 0) + seconds_left for each in facts.threads}
        asking = (tid for tid in self._asking if still_waits(tid, self._first, facts))
        return any(ages.get(tid, 0) >= self._limit for tid in self._ending) or any(
            ages.get(tid, 0) >= self._patience.message_timeout for tid in asking
        )

    def stalls(self, scene: Scene) -> Iterator[Stall]:
        by_step: Dict[str, List[int]] = {}
        for tid, thread in scene.threads.items():
            step = _step_at(scene.chain_of(tid)) if scene.still_waits(tid) else None
            if step:
                by_step.setdefault(step, []).append(tid)
            elif tid in self._ending and thread.naps:
                age = scene.age(tid) or 0
                if age >= self._limit:
                    yield self._unending(tid, age, scene)
                elif not scene.may_be_looping(tid):
                    yield Stall({tid})
        for step, tids in by_step.items():
            yield self._unanswered(step, tids, scene)._replace(has_clients=True)

    def _unanswered(self, step: str, tids: List[int], scene: Scene) -> Stall:
        chain = steps.without_suspended(scene.chain_of(tids[0]))
        age = max(scene.age(tid) or 0 for tid in tids)
        pid = chain[0].peer.pid if chain[0].peer else None
        is_halted = chain[-1].state is State.STOPPED or bool(scene.progress and chains.is_stuck(chain))
        # By then the controller has given up on the request.
        if not is_halted and age < self._patience.message_timeout:
            return Stall(set(tids))
        # A request goes to all of a job's steps at once, and their answers are read in turn.
        channels = scene.neighbours.channels.values()
        return Stall(
            set(tids),
            "peer-stuck",
            WARNING,
            f"waits for the step daemon of {step}, process {pid}",
            f"the step daemon of {step} has not answered for {units.duration(age)}",
            "" if chains.is_stuck(chain) else f"`gdbext triage -p {pid}` says what it waits for.",
            {
                "job_id": steps.job_of(step),
                "step_id": step,
                "pid": pid,
                "seconds": round(age, 1),
                "tid": tids[0],
            },
            chain * chains.is_stuck(chain),
            {each.descriptor for each in channels if each.socket and each.socket.protocol == "Unix"},
        )

    def _unending(self, tid: int, age: float, scene: Scene) -> Stall:
        job = self._ending[tid]
        daemons = _step_daemons(job) if scene.progress else {}
        chain: Chain = []
        if scene.facts and daemons:
            neighbours = Neighbours(process_facts.with_peers(scene.facts, list(daemons)))
            chain = max(
                map(neighbours.of_process, daemons), key=lambda each: (chains.is_stuck(each), len(each))
            )
        pid = chain[0].peer.pid if chain and chain[0].peer else None
        what = f"the step daemon of {daemons[pid]}, process {pid}" if pid else f"the steps of job {job}"
        return Stall(
            {tid},
            "stuck-completing",
            WARNING,
            f"waits for {what}",
            f"job {job} was told to end {units.duration(age)} ago, and still waits for {what}",
            f"The job stays in CG until then. `gdbext triage -p {pid or 'PID'}` says more of the step daemon.",
            {
                "job_id": job,
                "job_ids": [job],
                "step_id": daemons.get(pid or 0),
                "pid": pid,
                "seconds": round(age, 1),
            },
            chain * chains.is_stuck(chain),
        )


def _step_at(chain: Chain) -> Optional[str]:
    return steps.in_title(chain[0].peer.command) if chain and chain[0].peer else None


def _step_daemons(job: int) -> Dict[int, str]:
    """By pid. They are no children of slurmd's, which keeps no table of them either."""
    found = {}
    for pid in procfs.process_ids():
        with contextlib.suppress(UsageError):
            if procfs.stat(pid).name.startswith("slurmstepd"):
                step = steps.in_title(decode(procfs.read(pid, "cmdline", 128)))
                if step and steps.job_of(step) == job:
                    found[pid] = step
    return found
