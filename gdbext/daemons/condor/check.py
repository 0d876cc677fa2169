"""`condor-check`: the queue, the heap by C++ class, and whether the one explains the other."""

import re
from typing import List, Optional

from gdbext.base import units
from gdbext.base.errors import UnknownLayout
from gdbext.base.problems import ERROR, NOTE, WARNING
from gdbext.daemons.condor import class_memory, queue
from gdbext.daemons.condor.budget import Budget
from gdbext.daemons.condor.queue import CLUSTER_CLASS, JOB_CLASS, Queue
from gdbext.daemons.registry import heap_of
from gdbext.report import Column, Report, Row
from gdbext.target.target import Target
from gdbext.views.heap.summary import check_address_space

_SLACK_WORTH_A_NOTE_BYTES = 4000000
_LOST_WORTH_A_WARNING_BYTES = 1000000
_SHARE_WORTH_NAMING = 0.05
# The count changes inside a transaction, and the objects when it is committed.
_IN_TRANSACTION = re.compile(
    r"handle_q|do_Q_request|Transaction|Destroy(Proc|Cluster)|actOnJobs|InitJobQueue"
)

_CLUSTER_COLUMNS = (Column("cluster_id", "CLUSTER", "id"), Column("jobs", "JOBS", "count"))


def check(target: Target, report: Report, budget: Budget) -> None:
    release = queue.version(target)
    report.summary.update(version=release, jobs=queue.stated_jobs(target), clusters=None, leaked_bytes=None)
    report.say(f"condor_schedd {release or 'of unknown version'}, {8 * target.arch.word}-bit", "heading")
    heap, found = heap_of(target), target.derived(Queue)
    heap.note_problems(report.problems)
    by_class: List[Row] = []
    with report.problems.attempt("memory by class"):
        by_class = class_memory.by_class(heap, report)
    _count(target, by_class, report)
    _show_memory(target, budget, report)
    report.table("classes", class_memory.COLUMNS, first_rows=10).extend(by_class)
    if found.jobs is not None and found.clusters is not None:
        with report.problems.attempt("jobs by cluster"):
            largest_first = sorted(found.jobs_by_cluster().items(), key=lambda item: (-item[1], item[0]))
            rows = report.table("clusters", _CLUSTER_COLUMNS, first_rows=5)
            rows += [{"cluster_id": cluster, "jobs": jobs} for cluster, jobs in largest_first]
    _check_budget(by_class, report)
    _check_lost(by_class, report)
    _check_slack(report)
    check_address_space(heap, report)


def _count(target: Target, by_class: List[Row], report: Report) -> None:
    found, stated = target.derived(Queue), report.summary["jobs"]
    # Run-time type information names a class even where its vtable is not exported.
    named = {row["class"]: row["objects"] for row in by_class}
    jobs = named.get(JOB_CLASS) if found.jobs is None else len(found.jobs)
    clusters = named.get(CLUSTER_CLASS) if found.clusters is None else len(found.clusters)
    report.summary.update(jobs=jobs if stated is None else stated, job_objects=jobs, clusters=clusters)
    counts = {
        "TotalJobsCount": stated,
        f"the vtable of {JOB_CLASS}": jobs,
        f"the vtable of {CLUSTER_CLASS}": clusters,
    }
    missing = [source for source, count in counts.items() if count is None]
    program = target.modules.executable
    if program is None or program.file is None:
        absent = target.missing_debug_info("TotalJobsCount")
        report.gap(absent.code, absent.message, absent.advice)
    elif missing:
        is_uncounted = stated is None and jobs is None
        consequence = (
            "memory cannot be judged against its queue" if is_uncounted else "counts are not cross-checked"
        )
        report.gap(
            UnknownLayout.code,
            f"this schedd does not export {' or '.join(missing)}, so its {consequence}",
            "gdbext knows the names of 23.9. Compare the bytes in use with `condor_q -totals`.",
        )
    if stated is not None and jobs is not None and stated != jobs:
        _report_miscount(target, stated, jobs, report)


def _report_miscount(target: Target, stated: int, found: int, report: Report) -> None:
    frames = (frame for thread in target.debugger.threads() for frame in thread.frames(64))
    if any(_IN_TRANSACTION.search(frame.function) for frame in frames):
        report.gap(
            "mid-update", "the queue was being changed, so its count could not be checked", "Run it again."
        )
    elif found > stated or not report.problems.gaps:  # a heap that was read in part has too few
        report.find(
            "count-mismatch",
            WARNING,
            f"TotalJobsCount is {stated:,}, but the heap holds {units.plural(found, JOB_CLASS + ' object')}",
            "Compare with `condor_q -totals`. Objects beyond that are jobs that left and were never deleted.",
            counter="TotalJobsCount",
            stated=stated,
            found=found,
        )


def _show_memory(target: Target, budget: Budget, report: Report) -> None:
    def line(label: str, text: str) -> None:
        report.say(f"{label:<8}{text}")

    summary, totals, facts = report.summary, heap_of(target).totals, target.facts
    jobs, clusters, used = summary["jobs"], summary["clusters"], totals.used_bytes
    each = {what: used // count for what, count in (("job", jobs), ("cluster", clusters)) if (count or 0) > 0}
    summary.update(
        used_bytes=used,
        free_bytes=totals.free_bytes,
        rss_bytes=facts.rss_bytes if facts else None,
        bytes_per_job=each.get("job"),
        bytes_per_cluster=each.get("cluster"),
        budget_bytes=None if jobs is None else budget.total(jobs, clusters),
    )
    averages = ", ".join(f"{units.size(size)} a {what}" for what, size in each.items())
    line("queue", _queue_words(jobs, clusters))
    line("in use", units.size(used) + (f" ({averages})" if averages else ""))
    if jobs is not None:
        base, job, cluster = map(units.size, budget)
        line(
            "budget",
            f"{units.size(summary['budget_bytes'])} ({base}, plus {job} a job and {cluster} a cluster)",
        )
    line("free", f"{units.size(totals.free_bytes)}, retained by malloc")
    line("RSS", units.size(facts.rss_bytes) if facts else "unknown: a plain core does not hold it")


def _queue_words(jobs: Optional[int], clusters: Optional[int]) -> str:
    if jobs is None:
        return "unknown"
    return units.plural(jobs, "job") + (f" in {units.plural(clusters, 'cluster')}" if clusters else "")


def _check_budget(by_class: List[Row], report: Report) -> None:
    summary = report.summary
    used, allowed = summary["used_bytes"], summary["budget_bytes"]
    if allowed is None or used <= allowed:
        return
    largest = [row for row in by_class[:3] if row["share"] >= _SHARE_WORTH_NAMING]
    named = ", ".join(f"{row['class']} holds {units.size(row['bytes'])}" for row in largest)
    next_step = (
        "Most of it is lost: see `leak-scan`."
        if 2 * (summary["leaked_bytes"] or 0) > used
        else "`heap-owners` shows what keeps it, and `leak-watch` whether it grows. "
        "If this site's ads are simply large, raise --job-budget or --cluster-budget."
    )
    report.find(
        "memory-over-budget",
        ERROR if used >= 2 * allowed else WARNING,
        f"{units.size(used)} is in use for {_queue_words(summary['jobs'], summary['clusters'])}, against a "
        f"budget of {units.size(allowed)}" + (f": {named}" if named else ""),
        f"This is memory in use, not allocator slack. {next_step}",
        used_bytes=used,
        budget_bytes=allowed,
        classes=[row["class"] for row in largest],
    )


def _check_lost(by_class: List[Row], report: Report) -> None:
    lost = report.summary["leaked_bytes"] or 0
    if lost >= _LOST_WORTH_A_WARNING_BYTES:
        worst = max(by_class, key=lambda row: row["leaked_bytes"] or 0)
        report.find(
            "leak",
            WARNING,
            f"nothing leads to {units.size(lost)} of the heap, the largest part held by {worst['class']}",
            "`leak-scan` shows samples of it. Only a restart gets it back.",
            bytes=lost,
        )


def _check_slack(report: Report) -> None:
    used, free, rss = (report.summary[f"{key}_bytes"] for key in ("used", "free", "rss"))
    if free >= _SLACK_WORTH_A_NOTE_BYTES and free > used:
        report.find(
            "heap-mostly-free",
            NOTE,
            (f"RSS is {units.size(rss)}, but " if rss else "")
            + f"only {units.size(used)} of the heap is in use; malloc retains {units.size(free)} of freed memory",
            "That is allocator slack, left by a larger queue. It is no leak: new jobs will use it again.",
            bytes=free,
        )
