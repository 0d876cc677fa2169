"""What fills the heap of any program, and what it has lost."""

from typing import TYPE_CHECKING

from gdbext.base.errors import Incomplete
from gdbext.commands.declaration import Options, argument, byte_count, command, positive_integer
from gdbext.report import Report

if TYPE_CHECKING:
    from gdbext.target.target import Target


@command("heap-summary", "Memory", "heap-summary")
def heap_summary(target: "Target", options: Options, report: Report) -> None:
    """Split the daemon's memory into used, free and not heap, and name what is in use.

    Lists the blocks in use by type, the largest blocks and the commonest strings. Warns when the process
    nears the limit of its address space.
    """
    from gdbext.daemons.registry import heap_of
    from gdbext.heap.queries import contents, footprint
    from gdbext.views.heap import summary as view

    heap = heap_of(target)
    view.show_footprint(footprint.measure(heap, report.problems), report)
    view.show_usage(footprint.usage(heap), report)
    view.show_largest(contents.largest(heap), report)
    view.show_strings(contents.commonest_strings(heap), report)
    heap.note_problems(report.problems)


@command(
    "leak-scan",
    "Memory",
    "leak-scan",
    [
        argument(
            "--tolerate", type=byte_count, default=0, metavar="SIZE", help="only note a total loss below SIZE"
        )
    ],
)
def leak_scan(target: "Target", options: Options, report: Report) -> None:
    """Find and name the blocks that no pointer leads to.

    Lost blocks are grouped under the block that heads each leak. Memory that grows but is still reachable
    is no leak to this scan: `heap-owners` shows that. It also counts descriptors, threads and mappings that are lost
    or near their limits.
    """
    from gdbext.daemons.registry import heap_of
    from gdbext.heap.queries import contents, footprint, leaks
    from gdbext.resources import usage
    from gdbext.triage import known_bugs
    from gdbext.views import resources as resources_view
    from gdbext.views.heap import leaks as view

    try:
        heap = heap_of(target)
    except Incomplete:
        usage.check(usage.measure(target, None), report.problems)
        raise
    view.show_totals(heap.totals, report)
    scan = leaks.scan(heap, report.problems, options.tolerate)
    known_bugs.note_leaks(target, scan, report.problems)
    resources = usage.measure(target, heap)
    is_well = usage.check(resources, report.problems)
    footprint.check_address_space(target, report.problems)
    view.show_verdict(scan, report, is_well)
    resources_view.show(resources, report, is_shown=not is_well)
    view.show_leaks(scan.leaks, (contents.samples(heap, leak) for leak in scan.leaks), report)


@command("heap-check", "Memory", "heap-check")
def heap_check(target: "Target", options: Options, report: Report) -> None:
    """Find pointers to freed memory, blocks with two owners, and damaged headers.

    These lie in a daemon long before it crashes on them. A stale pointer is only a note, unless something shows
    that it will be used. Pointers need debug info or a layout profile; headers and free lists do not.
    """
    from gdbext.daemons.registry import heap_of
    from gdbext.triage.heap_check import HeapCheck
    from gdbext.views.heap import check as view

    heap_of(target).note_problems(report.problems)
    check = target.derived(HeapCheck)
    check.note(report.problems, needs_types=True)
    view.show(check, report)


@command(
    "heap-owners",
    "Memory",
    "heap-owners",
    [
        argument(
            "path",
            nargs="?",
            default="",
            metavar="PATH",
            completes="owner",
            help="show only this global or path, such as job_list",
        ),
        argument(
            "--min-size",
            type=byte_count,
            metavar="SIZE",
            help="leave out smaller owners (default: 1%% of all)",
        ),
        argument("--depth", type=positive_integer, metavar="N", help="show N levels of the tree"),
    ],
)
def heap_owners(target: "Target", options: Options, report: Report) -> None:
    """Show which globals, fields and containers retain the heap.

    Each reachable block is charged to one path. The figures of a path include all that is below it.
    """
    from gdbext.daemons.registry import heap_of
    from gdbext.heap.queries import map_keys, owners
    from gdbext.views.heap import owners as view

    least = options.min_size or (0 if options.json or options.all else None)
    found = owners.find(heap_of(target), report.problems, options.path)
    view.show(found, report, least, options.depth)
    view.show_keys(map_keys.largest(heap_of(target), found.chosen), report)


@command(
    "heap-why",
    "Memory",
    "heap-why 0x55d0c0de1230",
    [
        argument(
            "address", nargs="+", metavar="ADDR", completes="expression", help="an address, or a C expression"
        )
    ],
)
def heap_why(target: "Target", options: Options, report: Report) -> None:
    """Say what block an address is in, and what keeps it alive.

    Shows whether it is used or free, its type, the pointers to it, and the shortest path from a root.
    """
    from gdbext.daemons.registry import heap_of, recognise
    from gdbext.heap.queries import why
    from gdbext.views.heap import why as view

    address = why.address_of(
        " ".join(options.address), target.arch.word, (recognise(target) or target).evaluate
    )
    heap = heap_of(target)
    found = why.explain(heap, address, report.problems)
    view.show(found, report)
    view.show_subject(why.pointer_to(heap, found), report)
    if found.block:
        if found.is_lost is False:
            view.show_route(why.route_to(heap, found.block), report)
        view.show_referrers(why.referrers(heap, found.block), report)
