"""The queues of a process's sockets, from /proc alone. sockets.py knows more of them, and asks the kernel."""

import collections
import contextlib
import os
from typing import AbstractSet, Counter, Dict, Iterator, NamedTuple, Set

from gdbext.linux import procfs

_LISTEN, _ESTABLISHED, _CLOSE_WAIT = b"0A", b"01", b"08"
_ACCEPTS = 1 << 16
_LINE = 150  # the kernel walks its whole table to fill a larger read


class Queued(NamedTuple):
    inode: int
    name: str  # a port or a path
    unread: int  # bytes; for a listener, connections
    unsent: int = 0


def inodes(pid: int) -> Set[int]:
    found = set()
    for descriptor in procfs.numbered(pid, "fd"):
        with contextlib.suppress(OSError):
            path = os.readlink(f"/proc/{pid}/fd/{descriptor}")
            if path.startswith("socket:["):
                found.add(int(path[len("socket:[") : -1]))
    return found


def _port(address: bytes) -> str:
    return f"port {int(address.rpartition(b':')[2], 16)}"


def tcp(pid: int, own: AbstractSet[int], listeners: bool) -> Iterator[Queued]:
    """Either the listeners, which the kernel lists first, or the connections."""
    for name in ("tcp", "tcp6"):
        buffering = _LINE if listeners else -1
        with contextlib.suppress(OSError), open(f"/proc/{pid}/net/{name}", "rb", buffering) as table:
            table.readline()
            for line in table:
                _, local, remote, state, queues, _, _, _, _, inode, _ = line.split(None, 10)
                if listeners and state != _LISTEN:
                    break
                if int(inode) in own and (listeners or state in (_ESTABLISHED, _CLOSE_WAIT)):
                    unsent, unread = (int(count, 16) for count in queues.split(b":"))
                    # The kernel counts the other end's closing as a byte.
                    unread = max(0, unread - (state == _CLOSE_WAIT))
                    yield Queued(
                        int(inode), _port(remote if unsent else local), unread, unsent * (not listeners)
                    )


def unix_listeners(pid: int, own: AbstractSet[int]) -> Iterator[Queued]:
    """A connection that is yet to be accepted has its listener's path, and no inode."""
    listeners: Dict[bytes, int] = {}
    waiting: Counter[bytes] = collections.Counter()
    with contextlib.suppress(OSError), open(f"/proc/{pid}/net/unix", "rb") as table:
        for words in (line.rstrip(b"\n").split(None, 7) for line in table):
            if len(words) == 8 and words[6].isdigit():
                waiting[words[7]] += words[6] == b"0"
                if int(words[6]) in own and int(words[3], 16) & _ACCEPTS:
                    listeners[words[7]] = int(words[6])
    return (Queued(inode, os.fsdecode(path), waiting[path]) for path, inode in listeners.items())
