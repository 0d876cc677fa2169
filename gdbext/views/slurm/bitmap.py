"""slurm-bitmap"""

from gdbext.base import units
from gdbext.base.errors import NotCaptured, Unreadable, UsageError
from gdbext.daemons.slurm.ctld.cluster import Cluster


def show(cluster: Cluster, expression: str, as_hosts: bool) -> None:
    report, controller = cluster.report, cluster.controller
    address = _address(cluster, expression)
    report.summary.update(address=hex(address), size=None, set_bits=0, ranges="", hosts=None)
    with report.problems.surviving(expression):
        bitmap = controller.bitmaps.read(address)
        if bitmap is None:
            report.say(f"{expression} is NULL")
            return
        slots = len(cluster.nodes.slots)
        if as_hosts and bitmap.size != slots:
            raise UsageError(
                f"{expression} has {units.plural(bitmap.size, 'bit')}, but the node table has {slots:,} slots",
                "It is no node bitmap; leave out --hosts.",
            )
        report.summary.update(size=bitmap.size, set_bits=bitmap.ones(), ranges=str(bitmap))
        if bitmap.size == slots:
            report.summary["hosts"] = cluster.nodes.hostlist(bitmap.bits)
        report.say(f"{expression}: {bitmap.ones():,} of {units.plural(bitmap.size, 'bit')} set", "heading")
        report.say(report.summary["hosts" if as_hosts else "ranges"])
        if bitmap.bits and bitmap.size == slots and not as_hosts:
            report.say(f"as nodes: {report.summary['hosts']}", "dim")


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
