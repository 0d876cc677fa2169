"""slurm-bitmap: the bitmap that the user's expression means."""

from typing import NamedTuple, Optional

from gdbext.base import units
from gdbext.base.errors import NotCaptured, Unreadable, UsageError
from gdbext.daemons.slurm.common.bitmaps import Bitmap
from gdbext.daemons.slurm.ctld.cluster import Cluster


class FoundBitmap(NamedTuple):
    address: int
    bitmap: Optional[Bitmap] = None  # None for NULL, and if it cannot be read
    hosts: Optional[str] = None  # if it has a bit for each slot of the node table


def find(cluster: Cluster, expression: str, must_be_nodes: bool) -> FoundBitmap:
    address, slots = _address(cluster, expression), len(cluster.nodes.slots)
    bitmap = None
    with cluster.problems.attempt(), cluster.problems.surviving(expression):
        bitmap = cluster.controller.bitmaps.read(address)
    if bitmap and bitmap.size == slots:
        return FoundBitmap(address, bitmap, cluster.nodes.hostlist(bitmap.bits))
    if bitmap and must_be_nodes:
        raise UsageError(
            f"{expression} has {units.plural(bitmap.size, 'bit')}, but the node table has {slots:,} slots",
            "It is no node bitmap; leave out --hosts.",
        )
    return FoundBitmap(address, bitmap)


def _address(cluster: Cluster, expression: str) -> int:
    value = cluster.controller.evaluate(expression)
    if value.type.kind == "array" or (value.type.name == "bitstr_t" and value.address):
        return value.address
    advice = "Give a bitstr_t pointer or an address."
    base = value.type.target if value.type.kind == "pointer" else value.type
    if base.kind not in ("integer", "void"):
        raise UsageError(f"{expression} is a {value.type.name}, not a bitmap", advice)
    address = value.number()
    # Only the daemon's own bitstr_t pointers can show it to be damaged; a number may just be mistyped.
    if address and base.name != "bitstr_t" and not _is_bitmap(cluster, address):
        raise UsageError(f"there is no live bitmap at {address:#x}", advice)
    return address


def _is_bitmap(cluster: Cluster, address: int) -> bool:
    try:
        return cluster.controller.bitmaps.is_live(address)
    except NotCaptured:
        raise
    except Unreadable:
        return False
