"""The locks that a thread holds, in words."""

from typing import Dict, List, Sequence, Tuple

from gdbext.base.units import listed
from gdbext.waits.held_locks import HeldLock

_INFERRED = " (inferred)"


def name(lock: HeldLock) -> str:
    return (f"{lock.name} {lock.mode} lock" if lock.mode else lock.name) + _INFERRED * lock.is_inferred


def in_words(held: Sequence[HeldLock]) -> str:
    """With the daemon's locks of one mode together: `the job and node write locks`."""
    by_mode: Dict[Tuple[str, bool], List[str]] = {}
    others = []
    for lock in held:
        if lock.mode:
            by_mode.setdefault((lock.mode, lock.is_inferred), []).append(lock.name)
        else:
            others.append(name(lock))
    groups = [
        f"the {listed(names)} {mode} lock{'s' * (len(names) > 1)}{_INFERRED * is_inferred}"
        for (mode, is_inferred), names in sorted(by_mode.items(), reverse=True)
    ]
    return ", and ".join(groups + ([listed(others)] if others else []))
