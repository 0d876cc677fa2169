"""glibc's mutexes, rwlocks and stream locks, by offset: the DWARF may be of another glibc's headers."""

from typing import NamedTuple, Optional

from gdbext.arch.base import Arch
from gdbext.cdata.memory import Memory

_WRITE_PHASE, _WRITE_LOCKED, _READER_SHIFT = 1, 2, 3
_OLD_READERS = 4  # up to glibc 2.24; later ones keep zero there while the first word is zero
_MUTEX_OWNER = 8
_TID_MASK, _PRIORITY_INHERIT = (1 << 30) - 1, 32
_STREAM_OWNER = 8
_PHASE_FUTEX, _WRITERS_FUTEX = 8, 12


class LockState(NamedTuple):
    owner: int  # the tid of a mutex's owner or an rwlock's writer; 0 if none is recorded
    is_exclusive: bool
    readers: int  # those inside, not those that wait

    @property
    def is_held(self) -> bool:
        return self.is_exclusive or bool(self.readers)


def mutex_state(memory: Memory, address: int) -> LockState:
    return LockState(memory.integer(address + _MUTEX_OWNER, 4), bool(memory.integer(address, 4)), 0)


def rwlock_state(memory: Memory, address: int) -> LockState:
    word, writer = memory.integer(address, 4), memory.integer(address + memory.arch.library.rwlock_writer, 4)
    if writer or word & _WRITE_PHASE:
        return LockState(writer, bool(writer or word & _WRITE_LOCKED), 0)
    return LockState(0, False, word >> _READER_SHIFT if word else memory.integer(address + _OLD_READERS, 4))


def rwlock_around(futex: int, is_later_writer: bool, arch: Arch) -> int:
    """Readers, and the first writer behind readers, sleep on the phase word; later writers on the next."""
    alignment = arch.library.rwlock_alignment
    if alignment > _WRITERS_FUTEX - _PHASE_FUTEX:
        return (futex - _PHASE_FUTEX) // alignment * alignment
    return futex - (_WRITERS_FUTEX if is_later_writer else _PHASE_FUTEX)


def inherits_priority(memory: Memory, address: int) -> bool:
    """Whether this is such a mutex, and held. Its first word is then its owner's tid too."""
    word, _, owner = memory.integers(address, 4, 3)
    kind = memory.integer(address + memory.arch.library.mutex_kind, 4)
    return bool(owner) and word & _TID_MASK == owner and kind < 1 << 10 and bool(kind & _PRIORITY_INHERIT)


def barrier_size(memory: Memory, futex: int, waiters: int) -> Optional[int]:
    """From glibc 2.23 its waiters sleep on the round, between the count of arrivals and the size."""
    arrivals, round_, size = memory.integers(futex - 4, 4, 3)
    return size if arrivals - round_ == waiters < size else None


def stream_owner(memory: Memory, lock: int) -> int:
    """The descriptor of the thread that has locked a FILE."""
    return memory.word(lock + _STREAM_OWNER)
