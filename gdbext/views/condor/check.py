"""condor-check: the queue beside the heap, and the heap by C++ class."""

from typing import Iterable

from gdbext.base import units
from gdbext.daemons.condor.check import Attributes, Clusters, Part, Schedd, Usage
from gdbext.report import Column, Report
from gdbext.views.heap.shared import SHARE, share

_MOST_HOLDERS = 20
_CLASS_COLUMNS = (
    Column("class", "CLASS"),
    Column("objects", "OBJECTS", "count"),
    Column("bytes", "WITH WHAT THEY HOLD", "bytes"),
    Column("leaked_bytes", "LOST", "bytes", optional=True),
    *SHARE,
)
_ATTRIBUTE_COLUMNS = (
    Column("attribute", "ATTRIBUTE"),
    Column("bytes", "BYTES", "bytes"),
    Column("ads", "ADS", "count"),
    Column("cluster_id", "MOST IN CLUSTER", "id", optional=True),
    Column("jobs", "JOBS", "count", optional=True),
    Column("user", "OWNER", optional=True),
)
_CLUSTER_COLUMNS = (Column("cluster_id", "CLUSTER", "id"), Column("jobs", "JOBS", "count"))


def show(parts: Iterable[Part], report: Report) -> None:
    for part in parts:
        if isinstance(part, Schedd):
            report.summary.update(
                version=part.version, jobs=part.stated_jobs, clusters=None, leaked_bytes=None
            )
            report.say(f"condor_schedd {part.version or 'of unknown version'}, {part.bits}-bit", "heading")
        elif isinstance(part, Usage):
            _totals(part, report)
            _classes(part, report)
        elif isinstance(part, Attributes):
            _attributes(part, report)
        elif isinstance(part, Clusters):
            largest_first = sorted(part.jobs.items(), key=lambda item: (-item[1], item[0]))
            rows = report.table("clusters", _CLUSTER_COLUMNS, first_rows=5)
            rows += [{"cluster_id": cluster, "jobs": jobs} for cluster, jobs in largest_first]
        else:
            report.summary.update(virtual_bytes=part.used, virtual_limit_bytes=part.limit)


def _totals(usage: Usage, report: Report) -> None:
    def line(label: str, text: str) -> None:
        report.say(f"{label:<8}{text}")

    counts, used, rss, allowed = usage.counts, usage.used_bytes, usage.rss_bytes, usage.allowed_bytes
    each = {
        what: used // n for what, n in (("job", counts.jobs), ("cluster", counts.clusters)) if n and n > 0
    }
    report.summary.update(
        jobs=counts.jobs,
        clusters=counts.clusters,
        leaked_bytes=usage.leaked_bytes,
        job_objects=counts.job_objects,
        used_bytes=used,
        free_bytes=usage.free_bytes,
        rss_bytes=rss,
        bytes_per_job=each.get("job"),
        bytes_per_cluster=each.get("cluster"),
        budget_bytes=allowed,
    )
    averages = ", ".join(f"{units.size(size)} a {what}" for what, size in each.items())
    line("queue", str(counts))
    line("in use", units.size(used) + (f" ({averages})" if averages else ""))
    if allowed is not None:
        base, job, cluster = map(units.size, usage.budget)
        line("budget", f"{units.size(allowed)} ({base}, plus {job} a job and {cluster} a cluster)")
    line("free", f"{units.size(usage.free_bytes)}, retained by malloc")
    line("RSS", "unknown: a plain core does not hold it" if rss is None else units.size(rss))


def _attributes(found: Attributes, report: Report) -> None:
    rows, parts = (
        report.table("attributes", _ATTRIBUTE_COLUMNS, first_rows=5),
        report.table("attribute_holders", ()),
    )
    for each in found.largest:
        holders = found.holders[each.name]
        queued = next((holder._asdict() for holder in holders if holder.cluster_id), {})
        most = {key: queued.get(key) for key in ("cluster_id", "jobs", "user")}
        rows.append(
            {"attribute": each.name, "bytes": each.bytes, "blocks": each.blocks, "ads": each.ads, **most}
        )
        parts += [{"attribute": each.name, **holder._asdict()} for holder in holders[:_MOST_HOLDERS]]


def _classes(usage: Usage, report: Report) -> None:
    rows = report.table("classes", _CLASS_COLUMNS, first_rows=10)
    for name, objects, size, leaked in usage.classes:
        row = {"class": name, "objects": objects or None, "bytes": size}
        rows.append({**row, "share": share(size, usage.used_bytes), "leaked_bytes": leaked or None})
