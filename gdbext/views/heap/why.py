"""heap-why: what one address is, and what keeps it alive."""

import itertools
from typing import Iterable, Optional, Tuple

from gdbext.base import units
from gdbext.heap.queries.routes import Route
from gdbext.heap.queries.why import Explanation, Outside, Referrer
from gdbext.report import Column, Report, Subject
from gdbext.views.heap.shared import hedged

_MOST_REFERRERS = 10_000
_KEYS = (
    *("block", "size_bytes", "offset", "name", "evidence", "guess", "owner"),
    *("leaked", "path", "expression", "contents"),
)
_OUTSIDE = {
    Outside.UNREAD: "that part of the heap is damaged, or is not in the core",
    Outside.HEADER: "it is one of malloc's own headers, or in a pool's",
    Outside.OTHER_MEMORY: "it is in {}",
    Outside.UNMAPPED: "nothing is mapped there",
}
_REFERRER_COLUMNS = (
    Column("address", "POINTERS TO IT"),
    Column("offset", "TO BYTE", "count"),
    Column("holder", "IN"),
    Column("leaked", "LOST", "flag", optional=True),
)


def show(found: Explanation, report: Report) -> None:
    address, block, no_block, description, contents, is_lost = found
    report.summary.update(dict.fromkeys(_KEYS))
    report.summary.update(address=hex(address), state=block.state if block else "not heap", leaked=is_lost)
    if no_block:
        report.say(
            f"{address:#x} is in no block of the heap: {_OUTSIDE[no_block.why].format(no_block.place)}."
        )
    if block:
        offset = address - block.address
        report.summary.update(block=hex(block.address), size_bytes=block.size, offset=offset)
        place = f"{units.plural(offset, 'byte')} into" if offset else "the start of"
        start = f" at {block.address:#x}" if offset else ""
        report.say(f"{address:#x} is {place} a {block.state} block of {block.size:,} bytes{start}.")
    if description:
        name, evidence, guess, owner = description[:4]
        report.summary.update(name=name, evidence=evidence, guess=guess, contents=contents)
        report.say(f"  name      {hedged(name, guess)} ({evidence})")
        report.say(f"  contents  {contents}")
        if is_lost is False:
            report.summary["owner"] = owner
            report.say(f"  owner     {owner}")


def show_subject(pointer: Optional[Tuple[str, int]], report: Report) -> None:
    report.subject = Subject(*pointer) if pointer else None


def show_route(route: Optional[Route], report: Report) -> None:
    if route is None:
        return
    report.summary.update(path=route.text, expression=route.expression)
    report.say(f"  path      {route.text}")
    if route.expression != route.text:
        report.say(f"  in gdb    {route.expression}")
    report.table("steps", ()).extend(
        {"step": step.text, "repeats": step.repeats, "address": hex(step.leads_to)} for step in route.steps
    )


def show_referrers(referrers: Iterable[Referrer], report: Report) -> None:
    rows = report.table("holders", _REFERRER_COLUMNS, empty="Nothing points at it.", first_rows=10)
    for count, (address, offset, place, is_lost) in enumerate(
        itertools.islice(referrers, _MOST_REFERRERS), 1
    ):
        rows.append(
            {"address": address and hex(address), "offset": offset, "holder": place, "leaked": is_lost}
        )
        if count == _MOST_REFERRERS:
            report.say(f"The search stopped at {_MOST_REFERRERS:,} pointers.", "dim")
