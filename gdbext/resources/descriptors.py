"""What a process's descriptors are."""

import collections
from typing import Counter, List, NamedTuple, Optional

from gdbext.linux import channels, sockets
from gdbext.linux.channels import Channel
from gdbext.linux.open_files import OpenFile
from gdbext.linux.process_facts import ProcessFacts

_JUST_CLOSED = 0.3  # seconds
_KINDS = {"socket": "sockets with no connection", "pipe": "pipes", "file": "files", "directory": "folders"}
_SOCKETS = {
    sockets.LISTENER: "listening sockets",
    sockets.STREAM: "connections",
    sockets.DATAGRAM: "datagram sockets",
}
_REPEATED = 8


class Group(NamedTuple):
    name: str  # in the plural
    descriptors: int
    is_dead: bool  # they can be of no more use, or are far more than any use needs


def groups(facts: ProcessFacts) -> List[Group]:
    """The largest first."""
    around = facts.surroundings
    known = {each.descriptor: each for each in around.channels} if around else {}
    watched = {number for each in known.values() for number in each.reads}
    watched.update(number for thread in facts.threads if thread.sleep for number in thread.sleep.reads)
    copies = collections.Counter(file.path for file in facts.open_files)
    counts: Counter[Group] = collections.Counter()
    for file in facts.open_files:
        channel = known.get(file.descriptor)
        is_ended = (
            channel and channel.kind == channels.PIPE and around and around.is_searched and not channel.ends
        )
        name = "pipes with no other end" if is_ended else _dead(file, channel)
        if name:
            counts[Group(name, 0, file.descriptor not in watched)] += 1
        elif file.path.startswith("/") and copies[file.path] >= _REPEATED:
            # Each thread may have its own.
            counts[
                Group(f"copies of {file.path}", 0, copies[file.path] > _REPEATED * (len(facts.threads) + 4))
            ] += 1
        else:
            socket = channel.socket if channel else None
            plain = (
                "sockets"
                if file.kind == "socket" and not (around and not around.socket_failure)
                else _KINDS.get(file.kind, "others")
            )
            counts[Group(_SOCKETS[socket.kind] if socket else plain, 0, False)] += 1
    return [group._replace(descriptors=count) for group, count in counts.most_common()]


def _dead(file: OpenFile, channel: Optional[Channel]) -> str:
    socket = channel.socket if channel else None
    age = socket.traffic.seconds_since_received if socket and socket.traffic else None
    if socket and socket.is_closed and (age is None or age > _JUST_CLOSED):
        return "sockets that the peer has closed"
    return "deleted files" if file.deleted and not file.path.startswith("/memfd:") else ""
