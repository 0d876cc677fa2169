"""Telling a chunk that malloc was changing from one that is damaged, in a daemon that has run on."""

import contextlib
import time

from gdbext.base.errors import GdbextError, Unreadable
from gdbext.heap.glibc.chunks import Damage
from gdbext.linux import procfs
from gdbext.target.target import Target

_LOOKS = 3


def has_changed(target: Target, damage: Damage) -> bool:
    """Damage stays as it is. A chunk's size and links do not, nor the header that its size leads to."""
    word, memory = target.arch.word, target.memory
    places = [(damage.address - word, 3 * word)]
    with contextlib.suppress(Unreadable):
        following = damage.address - 2 * word + (memory.word(damage.address - word) & ~7)
        places += [(following, 2 * word)] if memory.is_readable(following, 2 * word) else []
    for _ in range(_LOOKS if target.running_pid else 0):
        with contextlib.suppress(GdbextError):
            now = procfs.ProcessMemory(procfs.live_thread(target.pid))
            # The links of a block in use are its data, so a size that is absurd must itself have changed.
            wanted = places if len(places) > 1 else [(damage.address - word, word)]
            if any(
                not now.is_readable(*place) or now.read(*place) != memory.read(*place) for place in wanted
            ):
                return True
        time.sleep(0.01)
    return False
