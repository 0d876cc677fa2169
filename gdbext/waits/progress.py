"""What watching a live process has shown."""

from typing import Dict, List, NamedTuple, Optional, Set

from gdbext.linux.process_facts import ProcessFacts
from gdbext.linux.sleeps import Sleep
from gdbext.waits.failures import Failure
from gdbext.waits.queues import Queue


class Progress(NamedTuple):
    seconds: float
    looks: int
    facts: ProcessFacts  # at the end
    stuck: Set[int]  # of the suspects, those that were not seen to get anywhere
    spinning: Dict[int, int]  # by tid, the deepest level that never returned
    visited: Dict[int, Set[int]]  # by tid, the instructions at which a spinning thread's loops were seen
    cpu_seconds: Dict[int, float]
    uninterruptible: Set[int]
    is_stopped: bool
    failures: Dict[int, Failure] = {}  # by tid
    naps_per_second: Dict[int, float] = {}  # of those that spin although they nap
    handovers: Dict[int, int] = {}  # by the address of a lock whose queue crawls
    queues: List[Queue] = []  # that did not drain
    restless: Set[int] = set()  # the threads of peers that moved
    # By the address of a lock that was changing hands at the stop, the last sleep in which a holder was seen.
    taken: Dict[int, Optional[Sleep]] = {}
