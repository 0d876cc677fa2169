"""Which signs have lasted, and how often the daemon may be captured for them."""

import collections
import math
from typing import Callable, Dict, Iterable, List, NamedTuple, Set, Tuple

from gdbext.sentry.signs import GROWTH, Key, Sign

LASTS = 8.0  # seconds
_BACKING_OFF = 8
_MOST_REMEMBERED = 256
_BURST = 3
_RUNNING_FOR_EACH_PAUSED = 100


class _Seen(NamedTuple):
    sign: Sign
    since: float
    at: float


class Suspicions:
    """Of one run of a daemon."""

    def __init__(self) -> None:
        self._seen: Dict[Tuple[Key, int], _Seen] = {}
        self._patience: "collections.OrderedDict[Key, float]" = collections.OrderedDict()

    def update(self, signs: Iterable[Tuple[Sign, float]]) -> None:
        earlier, self._seen = self._seen, {}
        for sign, at in signs:
            before = earlier.get((sign.key, sign.of))
            since = before.since if before and sign.level >= before.sign.level else at
            self._seen[sign.key, sign.of] = _Seen(sign, since, at)
        # A wait that has ended says nothing for the next on that lock.
        self.forget({each.sign.key for each in earlier.values() if not each.sign.is_usual} - self.present)

    @property
    def present(self) -> Set[Key]:
        return {key for key, _ in self._seen}

    def lasting(self) -> List[Sign]:
        """One for each key."""
        return self._older(lambda key: LASTS)

    def is_due(self) -> bool:
        return bool(self._older(lambda key: self._patience.get(key, LASTS)))

    def _older(self, patience: Callable[[Key], float]) -> List[Sign]:
        found = (each for each in self._seen.values() if each.at - each.since >= patience(each.sign.key))
        return list({each.sign.key: each.sign for each in found}.values())

    def looked_into(self, signs: Iterable[Sign], now: float) -> None:
        """What was harmless for 8 s may not be after a minute, so it is looked into again, ever more seldom."""
        for key in (sign.key for sign in signs if sign.kind != GROWTH):
            self._patience[key] = self._patience.pop(key, LASTS) * _BACKING_OFF
        self._seen = {which: each._replace(since=now, at=now) for which, each in self._seen.items()}
        while len(self._patience) > _MOST_REMEMBERED:
            self._patience.popitem(last=False)

    def forget(self, keys: Iterable[Key]) -> None:
        """They are heeded as soon as ever if they come back."""
        for key in keys:
            self._patience.pop(key, None)


class RateLimit:
    """A few at once, and then so many an hour. The daemon is never paused for more than a hundredth of the time."""

    def __init__(self, an_hour: int) -> None:
        self._gap, self._burst = 3600 / an_hour, min(_BURST, an_hour)
        self._paid_until = self._rests_until = -math.inf

    def is_resting(self, now: float) -> bool:
        return now < self._rests_until

    def allows(self, now: float) -> bool:
        return not self.is_resting(now) and now >= self._paid_until - (self._burst - 1) * self._gap

    def spend(self, now: float, pause_seconds: float = 0) -> None:
        self._paid_until = max(self._paid_until, now) + self._gap
        self._rests_until = now + _RUNNING_FOR_EACH_PAUSED * pause_seconds
