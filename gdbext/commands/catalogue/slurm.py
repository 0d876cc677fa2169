"""The views of slurmctld."""

import argparse
import os
from typing import TYPE_CHECKING, Any

from gdbext.commands.declaration import TEXT, Argument, Options, argument, command, positive_integer, seconds
from gdbext.report import Report

if TYPE_CHECKING:
    from gdbext.daemons.slurm.ctld.cluster import Cluster
    from gdbext.target.target import Target


def _filter(*flags: str, **settings: Any) -> Argument:
    """Each time that it is given counts. The last flag names it, and the others are Slurm's."""
    return argument(*flags, dest=flags[-1].lstrip("-"), action="append", **settings)


_NODE = _filter(
    "-w",
    "--nodelist",
    "--node",
    metavar="HOSTLIST",
    completes="node",
    help="only these nodes, as in n1,n[4-7]",
)
_PARTITION = _filter(
    "--partitions", "--partition", metavar="NAMES", completes="partition", help="only these partitions"
)
_USER = _filter(
    "-u", "--users", "--user", metavar="USERS", help="only the jobs of these users, by name or uid"
)
_JOBS = (
    argument(
        "listed", nargs="*", metavar="ID", help="jobs as Slurm writes them: 12, 12_3, 12_[1-5], 12+1 or 12.0"
    ),
    _filter("-j", "--jobs", "--job", metavar="IDS", help="the same, as squeue takes them"),
)
_NO_HEADER = argument(
    "--noheader", action="store_true", help="only the rows, as with Slurm's -h; findings go to stderr"
)
_FOR_SLURMS_OPTIONS = {
    "-o -O --Format": "The columns are fixed; --json has every field.",
    "-l --long": "Leave it out: the table is the long one, and --json has more.",
    "-a --hide": "Leave it out: hidden partitions are always listed.",
    "-i --iterate": "Each run pauses the daemon for a moment, so none repeats itself.",
    "-M --clusters --federation --local --sibling": "It reads one controller: run it on that one's host.",
}
# What slurm-show shows, with the other words for it.
_SUBJECTS = {
    "partitions": (),
    "reservations": ("resvs",),
    "licenses": ("licences",),
    "qos": ("qoses",),
    "associations": ("assocs", "assoc_mgr"),
}


def _subject(typed: str) -> str:
    """Any start of a word will do, as in scontrol and sacctmgr."""
    word = typed.lower()
    for subject, others in _SUBJECTS.items():
        if word and any(each.startswith(word) for each in (subject, *others)):
            return subject
    hint = next(
        (f"; for that, use slurm-{each}" for each in ("jobs", "nodes") if word in (each, each[:-1])), ""
    )
    raise argparse.ArgumentTypeError(f"`{typed}` is not one of {', '.join(_SUBJECTS)}{hint}")


def _cluster(target: "Target", report: Report, reads_limits: bool = False) -> "Cluster":
    from gdbext.daemons import registry
    from gdbext.daemons.slurm import Slurm
    from gdbext.daemons.slurm.ctld.cluster import Cluster
    from gdbext.views.slurm import controller

    daemon = registry.require(target, Slurm)
    controller.show(daemon.controller, report)
    cluster = Cluster(daemon.controller, report.problems, reads_limits=reads_limits)
    report.summary["provisional"] = bool(cluster.writers)
    return cluster


@command(
    "slurm-nodes",
    "Slurm",
    "slurm-nodes --state mixed,drain",
    [
        argument("listed", nargs="*", metavar="HOSTLIST", completes="node", help="only these nodes"),
        _filter(
            *("-t", "--states", "--state"),
            metavar="STATES",
            suggests=("allocated", "completing", "down", "drain", "idle", "mixed"),
            help="only nodes in one of these states, as for sinfo; down* and IDLE+DRAIN work too",
        ),
        _filter(
            "-n", "--nodes", *_NODE.flags, metavar="HOSTLIST", completes="node", help="the same as HOSTLIST"
        ),
        _PARTITION,
        argument("-d", "--dead", action="store_true", help="only nodes that do not respond"),
        argument("-r", "--responding", action="store_true", help="only nodes that respond"),
        argument("--fold", action="store_true", help="one row for each partition and state, as in sinfo"),
        argument(
            *("-R", "--list-reasons"),
            action="store_true",
            help="the nodes that are down, drained or failing, by reason, as in sinfo -R",
        ),
        _NO_HEADER,
    ],
    instead={
        **_FOR_SLURMS_OPTIONS,
        "-N --Node": "Leave it out: without --fold, each node has a row.",
        "-s --summarize --exact": "--fold gives a row for each partition and state.",
        "-T --reservation": "`slurm-show reservations` lists them.",
        "-F --future": "`--state future` lists them.",
        "-S --sort": "Nodes come in the controller's order; --fold groups them by state.",
    },
)
def slurm_nodes(target: "Target", options: Options, report: Report) -> None:
    """Show the nodes, as sinfo would.

    Each node's state and flags, its CPUs, memory and gres in use, and who took it out of service and when.
    """
    from gdbext.daemons.slurm.ctld import node_listing
    from gdbext.views.slurm import nodes

    cluster = _cluster(target, report)
    named = options.listed + (options.node or [])
    chosen = node_listing.chosen(cluster, options.state, named, options.partition)
    if options.list_reasons and not options.state:
        chosen = [node for node in chosen if node.is_out_of_service]
    chosen = [node for node in chosen if not (options.responding if node.is_silent else options.dead)]
    folded_by = "reason" if options.list_reasons else "state" if options.fold else None
    if options.noheader:
        report.bare_table = "groups" if folded_by else "nodes"
    hides_future = folded_by and not (options.state or named)
    shown = [node for node in chosen if not (hides_future and node.state == "FUTURE")]
    nodes.show(
        shown, cluster.controller.version, folded_by, report, cluster.chosen_partitions(options.partition)
    )
    nodes.show_left_out(len(chosen) - len(shown), report)


@command(
    "slurm-jobs",
    "Slurm",
    "slurm-jobs --state pending --sort age",
    [
        *_JOBS,
        _filter(
            *("-t", "--states", "--state"),
            metavar="STATES",
            suggests=("cancelled", "completed", "completing", "failed", "pending", "running", "suspended"),
            help="only jobs in one of these states, as for squeue; R, PD and so on work too",
        ),
        _NODE,
        _PARTITION,
        _USER,
        argument("--me", action="store_true", help="only your own jobs"),
        _filter("-n", "--name", metavar="NAMES", help="only jobs with these names; * stands for anything"),
        _filter("-A", "--account", metavar="ACCOUNTS", help="only the jobs of these accounts"),
        _filter("-q", "--qos", metavar="NAMES", help="only the jobs in these QOS"),
        _filter("-R", "--reservation", metavar="NAMES", help="only the jobs in these reservations"),
        _filter("-L", "--licenses", metavar="NAMES", help="only the jobs that ask for one of these licenses"),
        _filter("--reason", metavar="REASONS", help="only jobs with these reasons, as in Dependency or QOS*"),
        argument(
            "--older-than", type=seconds, metavar="TIME", help="only jobs submitted at least this long ago"
        ),
        argument("--newer-than", type=seconds, metavar="TIME", help="only jobs submitted within this time"),
        argument("--min-nodes", type=positive_integer, metavar="N", help="only jobs of at least N nodes"),
        argument("--min-cpus", type=positive_integer, metavar="N", help="only jobs of at least N CPUs"),
        _filter(
            *("-S", "--sort"),
            metavar="KEYS",
            suggests=(
                "account",
                "age",
                "end",
                "id",
                "name",
                "priority",
                "reason",
                "size",
                "state",
                "time",
                "user",
            ),
            help="by name, account, reason, age (oldest first), size (largest first) and more; -age reverses",
        ),
        argument("-s", "--steps", action="store_true", help="list the jobs' steps too"),
        _NO_HEADER,
    ],
    instead={
        **_FOR_SLURMS_OPTIONS,
        "-r --array --array-unique": "Waiting tasks share a row here, as they share a record; `12_3` finds one.",
        "--start": "`slurm-jobs ID` says when a job is expected to start, and --json has that for all.",
        "--step": "Give the id, as in `slurm-jobs 12.0`, or --steps for all.",
    },
)
def slurm_jobs(target: "Target", options: Options, report: Report) -> None:
    """Show the jobs, as squeue would, or one in detail.

    It lists every job in memory, finished ones too, with those that hold nodes first. With an ID it says why
    the job waits or how it ended, and adds its cores, memory and gres on each node, and its steps.
    """
    from gdbext.daemons.slurm.ctld.job_listing import Filters, JobListing
    from gdbext.views.slurm import jobs

    cluster, ids = _cluster(target, report), options.listed + (options.job or [])
    filters = Filters(*(getattr(options, name) for name in Filters._fields))._replace(job=ids)
    if options.me:
        filters = filters._replace(user=[*(filters.user or ()), str(os.geteuid())])
    if options.noheader:
        report.bare_table = "steps" if options.steps else "jobs"
    listing = JobListing(cluster, filters, is_detailed=bool(ids) or options.format != TEXT)
    jobs.show(listing, cluster.controller.version, bool(ids), report)
    if ids:
        jobs.show_on_nodes(listing.on_nodes(), report)
    if ids or options.steps:
        jobs.show_steps(listing.steps(), report)


@command("slurm-gres", "Slurm", "slurm-gres --node n1", [*_JOBS, _NODE, _PARTITION, _USER])
def slurm_gres(target: "Target", options: Options, report: Report) -> None:
    """Show the GPUs and other gres of nodes, jobs and steps.

    It gives device indices, and shows every NULL step array: an error on a release that would dereference
    it, a warning if the release is unknown, and otherwise a note.
    """
    from gdbext.daemons.slurm.ctld import gres_listing
    from gdbext.views.slurm import gres

    cluster, ids = _cluster(target, report), options.listed + (options.job or [])
    chosen = gres_listing.chosen(cluster, ids, options.node, options.partition, options.user)
    gres.show(chosen, cluster.controller.version, bool(ids or options.user), report)


@command(
    "slurm-allocs",
    "Slurm",
    "slurm-allocs --by user",
    [
        argument(
            "--by",
            type=str.lower,
            choices=("partition", "node", "user", "account", "job"),
            default="partition",
            help="how to group (default: partition)",
        ),
        _PARTITION,
        _USER,
    ],
)
def slurm_allocs(target: "Target", options: Options, report: Report) -> None:
    """Show the CPUs, memory and gres in use, against the totals.

    A suspended job holds its memory and gres, but no CPUs.
    """
    from gdbext.daemons.slurm.ctld.allocations import Allocations
    from gdbext.views.slurm import allocs

    cluster = _cluster(target, report)
    allocations = Allocations(cluster, options.partition, options.user)
    allocs.show_total(allocations.total, cluster.controller.version, report)
    allocs.show_groups(allocations, options.by, report)


@command(
    "slurm-show",
    "Slurm",
    "slurm-show qos",
    [
        argument(
            "what",
            type=_subject,
            metavar="WHAT",
            suggests=tuple(_SUBJECTS),
            help="partitions, reservations, licenses, qos or associations; the first letters will do",
        ),
        argument(
            "names",
            nargs="*",
            default=(),
            metavar="NAMES",
            help="only these; for associations, users, accounts or ids, also as user=NAME or account=NAME",
        ),
    ],
)
def slurm_show(target: "Target", options: Options, report: Report) -> None:
    """Show partitions, reservations, licenses, QOS or associations, with limits and usage.

    It says what scontrol show and sacctmgr show would. It marks each limit that is reached, counts the
    pending jobs that it holds, and marks each count that the jobs do not add up to.
    """
    from gdbext.daemons.slurm.ctld import job_table
    from gdbext.daemons.slurm.ctld.limits import listing
    from gdbext.daemons.slurm.ctld.limits.books import Books
    from gdbext.views.slurm import limits, pools

    cluster = _cluster(target, report, reads_limits=True)
    books = Books(cluster.controller, job_table.read(cluster.controller, report.problems), report.problems)
    listing.require(books, options.what)
    if options.what == "partitions":
        pools.show_partitions(books, cluster.nodes, options.names, report)
    elif options.what == "reservations":
        pools.show_reservations(books, cluster.nodes, options.names, report)
    elif options.what == "licenses":
        pools.show_licenses(books, options.names, report)
    elif options.what == "qos":
        limits.show_qos(books, options.names, report)
    else:
        limits.show_associations(books, options.names, report)


@command(
    "slurm-bitmap",
    "Slurm",
    "slurm-bitmap idle_node_bitmap --hosts",
    [
        argument(
            "expression",
            nargs="+",
            metavar="EXPR",
            completes="expression",
            help="a bitstr_t pointer or its address",
        ),
        argument("--hosts", action="store_true", help="show a node bitmap as a hostlist"),
    ],
)
def slurm_bitmap(target: "Target", options: Options, report: Report) -> None:
    """Show any bitmap as ranges, or as hosts."""
    from gdbext.daemons import function_calls, registry
    from gdbext.daemons.slurm import Slurm
    from gdbext.daemons.slurm.ctld import bitmap_lookup
    from gdbext.views.slurm import bitmap

    expression = " ".join(options.expression)
    cluster, daemon = _cluster(target, report), registry.require(target, Slurm)
    found = bitmap_lookup.find(
        cluster, function_calls.expand(expression, daemon.functions, daemon.call), options.hosts
    )
    bitmap.show(found, expression, options.hosts, report)


@command("slurm-check", "Slurm", "slurm-check")
def slurm_check(target: "Target", options: Options, report: Report) -> None:
    """Check that the controller's records agree with each other.

    It tests lists, pointers, node counters, memory, cores and gres, the usage of licenses, QOS and
    associations, and the NULL gres arrays that some releases dereference. Each finding has a stable code,
    the records involved, and advice.
    """
    from gdbext.daemons import registry
    from gdbext.daemons.slurm import Slurm
    from gdbext.views.slurm import check, controller

    daemon = registry.require(target, Slurm)
    controller.show(daemon.controller, report)
    check.show(daemon.check(report.problems), daemon.controller.version, report)
