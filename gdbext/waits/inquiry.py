"""How a daemon's folder joins what it knows of its own queues and requests to the waits."""

from typing import AbstractSet, Dict, Iterator, List, NamedTuple, Optional

from gdbext.base.problems import NOTE, Details
from gdbext.cdata.memory import Memory
from gdbext.linux.process_facts import ProcessFacts
from gdbext.waits import calls
from gdbext.waits.chains import Chain, Neighbours
from gdbext.waits.progress import Progress
from gdbext.waits.threads import SurveyedThread

UNSURE = "unsure"  # in place of a severity: it is told as something that could not be checked
_OWN_WAKE_UPS = 4  # a stop wakes each sleeper, which then goes back to sleep


class Stall(NamedTuple):
    """With no code, it only says that these threads are at work that takes this long."""

    tids: AbstractSet[int]  # the threads that it accounts for
    code: str = ""
    severity: str = NOTE
    headline: str = ""  # completes "slurmd 24.11.5 ..."
    message: str = ""
    advice: str = ""
    details: Details = {}
    chain: Chain = []
    descriptors: AbstractSet[int] = frozenset()  # whose queues it accounts for
    children: AbstractSet[int] = frozenset()  # by pid, those whose state it accounts for
    # Whether the daemon has stopped serving; None leaves that to what waits behind those threads.
    is_stuck: Optional[bool] = None
    # It only goes before the general finding about one of those threads, which keeps its code.
    # Where there is none, it stands alone if it has a code.
    is_lead: bool = False
    has_clients: bool = False  # each of its threads may be serving a request, which then waits as long

    @property
    def is_trouble(self) -> bool:
        return self.severity not in (NOTE, UNSURE)


def still_waits(tid: int, first: Optional[ProcessFacts], now: Optional[ProcessFacts]) -> bool:
    """On the same connection, over which nothing has come or gone. One look cannot show otherwise."""
    if first is None or now is None or now is first:
        return True
    before, after = (
        next((each for each in facts.threads if each.tid == tid), None) for facts in (first, now)
    )
    if not (before and before.sleep and after):
        return False
    traffic = [_traffic(facts, [*before.sleep.reads, *before.sleep.writes]) for facts in (first, now)]
    if traffic[0]:
        return traffic[0] == traffic[1]
    return after.context_switches - before.context_switches <= _OWN_WAKE_UPS


def _traffic(facts: ProcessFacts, descriptors: List[int]) -> Dict[str, object]:
    channels = facts.surroundings.channels if facts.surroundings else []
    return {
        each.path: each.socket.traffic.mark
        for each in channels
        if each.descriptor in descriptors and each.socket and each.socket.traffic
    }


class Scene:
    """What was seen of the threads, by the end of any watch."""

    def __init__(
        self,
        threads: Dict[int, SurveyedThread],
        first: Optional[ProcessFacts],
        progress: Optional[Progress],
    ) -> None:
        self.threads = threads
        self.progress = progress  # None after one look
        self.first = first
        self.facts = progress.facts if progress else first
        self.neighbours = Neighbours(self.facts, progress.restless if progress else frozenset())
        self._kernel = {each.tid: each for each in self.facts.threads} if self.facts else {}

    def still_waits(self, tid: int) -> bool:
        is_asleep = self.threads[tid].wait.kind not in (*calls.LOCKS, calls.RUNNING)
        return is_asleep and still_waits(tid, self.first, self.facts)

    def may_be_looping(self, tid: int) -> bool:
        """One that runs may be between two sleeps, but only watching tells that from a loop."""
        return self.progress is None and self.threads[tid].wait.kind == calls.RUNNING

    def chain_of(self, tid: int) -> Chain:
        return self.neighbours.of_sleep(self.threads[tid].wait.sleep)

    def age(self, tid: int) -> Optional[float]:
        """Of a thread that still lives. A plain core does not tell."""
        thread = self._kernel.get(tid)
        return self.facts.age_of(thread.start_ticks) if self.facts and thread else None


class Inquiry:
    """It reads what it needs when it is made, as frames and memory are void once the daemon has run on."""

    def look(self, facts: ProcessFacts, memory: Memory, seconds_left: float) -> bool:
        """At the running daemon. True while looking for longer could change the verdict."""
        return False

    def queue_lengths(self) -> Dict[str, int]:
        """Of the daemon's own queues, when it was stopped."""
        return {}

    def stalls(self, scene: Scene) -> Iterator[Stall]:
        return iter(())
