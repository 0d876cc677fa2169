"""A failed allocation, and what used the memory up."""

import re
from typing import Optional

from gdbext.base import units
from gdbext.base.problems import ERROR
from gdbext.daemons.registry import heap_of
from gdbext.dataflow.origins import Origin
from gdbext.heap.queries import footprint
from gdbext.report import Column, Report
from gdbext.target.target import Target
from gdbext.triage.crash.cause import Cause

CODE = "allocation-failed"
ALLOCATES = re.compile(r"(m|c|re)alloc(array)?$|strn?dup$|memalign$|^operator new|^_Zn[wa]|^log_oom$")
_FULL = 0.95
_FULL_ENOUGH_TO_FAIL = 0.7  # what is left is in pieces
_LARGEST_GROUPS = 5


def failed_allocation(evidence: str, bad: Optional[Origin] = None) -> Cause:
    advice = (
        "If the process is large, `leak-scan` and `heap-owners` say what grew. Otherwise look for an absurd "
        "size in the request, or a limit: `ulimit -v`, LimitAS=, vm.overcommit_memory or vm.max_map_count."
    )
    return Cause(CODE, f"an allocation failed: {evidence}", advice, bad)


def report_on(target: Target, report: Report, allocation_failed: bool) -> None:
    mapped, ceiling, limited_by = footprint.address_space(target)
    is_full = ceiling and mapped > ceiling * (_FULL_ENOUGH_TO_FAIL if allocation_failed else _FULL)
    if not (is_full or allocation_failed):
        return
    report.summary["mapped_bytes"] = mapped
    columns = [Column("bytes", "SIZE", "bytes"), Column("blocks", "BLOCKS", "count"), Column("name", "WHAT")]
    rows = report.table("largest", columns, f"What fills its {units.size(mapped)} of address space")
    with report.problems.attempt("what fills the heap"):
        heap = heap_of(target)
        rows += [
            {"name": g.name, "blocks": g.blocks, "bytes": g.bytes} for g in heap.groups()[:_LARGEST_GROUPS]
        ]
        rows.append({"name": "free heap memory", "blocks": None, "bytes": heap.totals.free_bytes})
        outside = max(0, mapped - heap.totals.heap_bytes)
        rows.append({"name": "stacks, files and other mappings", "blocks": None, "bytes": outside})
        rows.sort(key=lambda row: -row["bytes"])
    if ceiling and is_full:
        most = f"; the most, {units.size(rows[0]['bytes'])}, is {rows[0]['name']}" if rows else ""
        report.find(
            "address-space-exhausted",
            ERROR,
            f"the address space ran out: {units.size(mapped)} are mapped, "
            f"of the {units.size(ceiling)} allowed by {limited_by}{most}",
            "`heap-owners` says what holds that memory. More RAM will not help; a 64-bit build or a higher limit will.",
            mapped_bytes=mapped,
            limit_bytes=ceiling,
            largest=rows[0]["name"] if rows else None,
        )
