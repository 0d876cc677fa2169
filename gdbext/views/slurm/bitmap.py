"""slurm-bitmap"""

from gdbext.base import units
from gdbext.daemons.slurm.ctld.bitmap_lookup import FoundBitmap
from gdbext.report import Report


def show(found: FoundBitmap, expression: str, as_hosts: bool, report: Report) -> None:
    address, bitmap, hosts = found
    report.summary.update(address=hex(address), size=None, set_bits=0, ranges="", hosts=hosts)
    if not address:
        report.say(f"{expression} is NULL")
    if bitmap is None:
        return
    ranges = str(bitmap)
    report.summary.update(size=bitmap.size, set_bits=bitmap.ones(), ranges=ranges)
    report.say(f"{expression}: {bitmap.ones():,} of {units.plural(bitmap.size, 'bit')} set", "heading")
    report.say((hosts or "") if as_hosts else ranges)
    if hosts and not as_hosts:
        report.say(f"as nodes: {hosts}", "dim")
