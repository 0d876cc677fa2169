"""Keeping the debugger's share of the daemon's time under a limit.

The debugger earns credit as time passes and spends it as it works. A quiet daemon is watched without a
break, and a busy one in short bursts.
"""

import random
from typing import Callable

MOST_CREDIT = 1.0  # seconds; so the most that one long operation of the daemon's is delayed at a stretch
# A burst spends half the credit. So the first follows a short periodic task to its end, and the later ones,
# after rests of very different lengths, fall at all depths of a long one.
_SHORTEST_BURST = 0.03
_SHORTEST_REST, _LONGEST_REST = 0.0005, 0.05


class Pacer:
    def __init__(
        self, limit: float, seconds: float, now: Callable[[], float], busy: Callable[[], float]
    ) -> None:
        self._now, self._busy = now, busy
        self._credit = min(MOST_CREDIT, limit * seconds / 2)
        # So that the whole run meets the limit, head start and all.
        self._rate = limit - self._credit / seconds
        self._refill = min(MOST_CREDIT, limit * seconds / 8)
        self._random = random.Random(0)
        self._began = self._counted = now(), busy()
        self._burst = 0.0

    def _count(self) -> None:
        now, busy = self._now(), self._busy()
        excess = busy - self._counted[1] - self._rate * (now - self._counted[0])
        self._credit = min(self._credit - excess, MOST_CREDIT)
        self._burst = max(self._burst + excess, 0)
        self._counted = now, busy

    def is_burst_over(self) -> bool:
        self._count()
        return self._burst >= max(self._credit, _SHORTEST_BURST) or self._credit <= 0

    def rest(self) -> float:
        """How long to leave the daemon alone now. Ask again after it while `is_burst_over`."""
        self._count()
        self._burst = 0
        if self._credit <= 0:
            return (self._refill - self._credit) / self._rate * self._random.uniform(0.5, 1)
        return float(_SHORTEST_REST * (_LONGEST_REST / _SHORTEST_REST) ** self._random.random())

    @property
    def elapsed(self) -> float:
        return self._now() - self._began[0]

    @property
    def spent(self) -> float:
        return self._busy() - self._began[1]
