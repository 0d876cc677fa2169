"""The buffers that libtorque keeps for each descriptor, before 2.5.9 even after it has closed."""

import contextlib
from typing import Callable, List, NamedTuple, Optional, Tuple

from gdbext.base import units
from gdbext.base.errors import MissingDebugInfo
from gdbext.base.problems import NOTE, WARNING, Problems
from gdbext.cdata.types import unknown_layout
from gdbext.target.target import Target

OPEN_FILES, SVR_CONN = "open files", "svr_conn"

_IDLE = 7  # of enum conn_type
_MOST_DESCRIPTORS = 1 << 20
_STARTING_BYTES = 262144  # of each buffer
# With one client at a time, a scheduler and a MOM, about six descriptors each come to hold a reply for all the jobs.
_ORDINARY_GROWN = 10
_MUCH_IN_MANY_BYTES, _MUCH_IN_FEW_BYTES = 5_000_000, 200_000_000


class Channel(NamedTuple):
    descriptor: int
    is_open: Optional[bool]  # None if nothing tells
    read_bytes: int
    write_bytes: int

    @property
    def bytes(self) -> int:
        return self.read_bytes + self.write_bytes

    @property
    def grown_bytes(self) -> int:
        return sum(max(0, size - _STARTING_BYTES) for size in (self.read_bytes, self.write_bytes))


class Connections(NamedTuple):
    channels: List[Channel]  # the largest first
    open_from: str  # OPEN_FILES, SVR_CONN, or "" if nothing tells which are open
    closed: int
    wasted_bytes: int  # in the buffers of the closed


def _channels(target: Target, is_open: Callable[[int], Optional[bool]]) -> List[Channel]:
    array, count = target.variable("tcparray"), target.variable("tcparraymax").number()
    if not 0 <= count <= _MOST_DESCRIPTORS:
        raise unknown_layout(f"tcparraymax is {count:,}")
    found = []
    for descriptor, pointer in enumerate(array.elements("", count)):
        channel = pointer.follow()
        if channel:
            buffers = (channel.member("readbuf"), channel.member("writebuf"))
            sizes = [each.number("tdis_bufsize") if each.number("tdis_thebuf") else 0 for each in buffers]
            found.append(Channel(descriptor, is_open(descriptor), *sizes))
    return found


def _open_test(target: Target) -> Tuple[str, Callable[[int], Optional[bool]]]:
    """What says whether a descriptor is an open connection, and the test."""
    if target.facts:
        sockets = {file.descriptor for file in target.facts.open_files if file.kind == "socket"}
        return OPEN_FILES, lambda descriptor: descriptor in sockets
    with contextlib.suppress(MissingDebugInfo):
        table, symbol = target.variable("svr_conn"), target.symbol("svr_conn")
        entry = table.type.target
        length = symbol.size // entry.size if symbol and entry.size else 0

        def is_open(descriptor: int) -> bool:
            record = target.record(entry, table.address + descriptor * entry.size)
            return descriptor < length and record.number("cn_active") != _IDLE

        return SVR_CONN, is_open
    return "", lambda descriptor: None


def read(target: Target, has_table: bool) -> Optional[Connections]:
    """`has_table` is whether the layout is one that keeps buffers by descriptor. 6.1 frees them with each request."""
    if not target.symbol("tcparray"):
        if has_table:
            library = next(iter(target.modules.named("libtorque")), None)
            raise target.missing_debug_info("the variable tcparray", library)
        return None
    open_from, is_open = _open_test(target)
    channels = sorted(_channels(target, is_open), key=lambda channel: -channel.bytes)
    closed = [channel.bytes for channel in channels if channel.is_open is False]
    return Connections(channels, open_from, len(closed), sum(closed))


def is_much(channels: List[Channel]) -> bool:
    sizes = [each.grown_bytes for each in channels if each.grown_bytes]
    return sum(sizes) >= (_MUCH_IN_MANY_BYTES if len(sizes) > _ORDINARY_GROWN else _MUCH_IN_FEW_BYTES)


def report_waste(connections: Connections, problems: Problems) -> None:
    closed, wasted = connections.closed, connections.wasted_bytes
    unused = [each for each in connections.channels if each.is_open is False]
    grown, is_grave = sum(each.grown_bytes for each in unused), is_much(unused)
    if wasted:
        problems.find(
            "connection-buffers-retained",
            WARNING if is_grave else NOTE,
            f"tcparray keeps {units.size(wasted)} of buffers for {units.plural(closed, 'closed descriptor')}"
            + (
                f", {units.size(grown)} more than they start with"
                if grown
                else ", all of their starting size"
            ),
            "Before 2.5.9 each descriptor keeps its largest reply for ever, and leak checkers see nothing, as "
            "tcparray reaches it. Upgrade; until then, run fewer `qstat -f` at once, and restart to get it back."
            if is_grave
            else "That is ordinary. The next connections use them again.",
            descriptors=closed,
            bytes=wasted,
            grown_bytes=grown,
        )
