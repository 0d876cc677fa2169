"""The buffers that libtorque keeps for each descriptor, before 2.5.9 even after it has closed."""

import contextlib
from typing import Callable, List, NamedTuple, Optional, Tuple

from gdbext.base import units
from gdbext.base.errors import Incomplete, MissingDebugInfo
from gdbext.base.problems import NOTE, WARNING
from gdbext.cdata.types import unknown_layout
from gdbext.report import Column, Report
from gdbext.target.target import Target

_IDLE = 7  # of enum conn_type
_MOST_DESCRIPTORS = 1 << 20
# One client at a time leaves two or three channels behind, of 524 kB or a few times that.
_WORTH_A_WARNING_BYTES = 5000000

_COLUMNS = (
    Column("descriptor", "DESCRIPTOR", "id"),
    Column("open", "OPEN"),
    Column("read_buffer_bytes", "READ BUFFER", "bytes"),
    Column("write_buffer_bytes", "WRITE BUFFER", "bytes"),
)


class Channel(NamedTuple):
    descriptor: int
    read_bytes: int
    write_bytes: int


def _channels(target: Target) -> List[Channel]:
    array, count = target.variable("tcparray"), target.variable("tcparraymax").number()
    if not 0 <= count <= _MOST_DESCRIPTORS:
        raise unknown_layout(f"tcparraymax is {count:,}")
    found = []
    for descriptor, pointer in enumerate(array.elements("", count)):
        channel = pointer.follow()
        if channel:
            buffers = (channel.member("readbuf"), channel.member("writebuf"))
            sizes = [each.number("tdis_bufsize") if each.number("tdis_thebuf") else 0 for each in buffers]
            found.append(Channel(descriptor, *sizes))
    return found


def _open_test(target: Target) -> Tuple[str, Callable[[int], Optional[bool]]]:
    """What says whether a descriptor is an open connection, and the test."""
    if target.facts:
        sockets = {file.descriptor for file in target.facts.open_files if file.kind == "socket"}
        return "open files", lambda descriptor: descriptor in sockets
    with contextlib.suppress(MissingDebugInfo):
        table, symbol = target.variable("svr_conn"), target.symbol("svr_conn")
        entry = table.type.target
        length = symbol.size // entry.size if symbol and entry.size else 0

        def is_open(descriptor: int) -> bool:
            record = target.record(entry, table.address + descriptor * entry.size)
            return descriptor < length and record.number("cn_active") != _IDLE

        return "svr_conn", is_open
    return "", lambda descriptor: None


def check_connections(target: Target, has_table: bool, report: Report) -> None:
    """`has_table` is whether the layout is one that keeps buffers by descriptor. 6.1 frees them with each request."""
    if not target.symbol("tcparray"):
        if has_table:
            library = next(iter(target.modules.named("libtorque")), None)
            raise target.missing_debug_info("the variable tcparray", library)
        return
    basis, is_open = _open_test(target)
    channels = sorted(_channels(target), key=lambda each: -each.read_bytes - each.write_bytes)
    title = "Connection buffers" + (
        " (open as svr_conn says; a core has no file information)" if basis == "svr_conn" else ""
    )
    rows = report.table("connections", _COLUMNS, title, first_rows=5)
    rows += [
        {
            "descriptor": number,
            "open": is_open(number),
            "read_buffer_bytes": read,
            "write_buffer_bytes": write,
        }
        for number, read, write in channels
    ]
    report.summary["connection_buffer_bytes"] = sum(read + write for _, read, write in channels)
    if not basis:
        raise Incomplete("a core has no file information, and svr_conn is missing", "Use -p, or a snapshot.")
    closed = [row["read_buffer_bytes"] + row["write_buffer_bytes"] for row in rows if not row["open"]]
    report.summary.update(
        closed_connections=len(closed), closed_connection_bytes=sum(closed), open_descriptors_from=basis
    )
    if sum(closed):
        report.find(
            "connection-buffers-retained",
            WARNING if sum(closed) >= _WORTH_A_WARNING_BYTES else NOTE,
            f"tcparray keeps {units.size(sum(closed))} of buffers for {units.plural(len(closed), 'closed descriptor')}",
            "Before 2.5.9 each descriptor keeps its largest reply for ever, and leak checkers see nothing, as "
            "tcparray reaches it. Upgrade; until then, run fewer `qstat -f` at once, and restart to get it back.",
            descriptors=len(closed),
            bytes=sum(closed),
        )
