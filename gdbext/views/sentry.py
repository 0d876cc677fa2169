"""What sentry says when it ends, and what it tells the monitoring meanwhile."""

import time
from typing import Iterator, List

from gdbext.base import units
from gdbext.base.problems import WARNING
from gdbext.render import prometheus
from gdbext.render.metrics import Metric
from gdbext.report import Column, Report
from gdbext.sentry import signs
from gdbext.sentry.incidents import Incidents
from gdbext.sentry.watch import Watch

_COLUMNS = (
    Column("kept_at", "LAST", "time"),
    Column("times", "TIMES", "count"),
    Column("report", "REPORT"),
)
_KINDS = (signs.BACKLOG, signs.BLOCKED, signs.SPINNING, signs.STOPPED, signs.GROWTH, signs.LIMIT)


def show(incidents: Incidents, report: Report) -> None:
    report.summary.update(captures=incidents.captures, incidents=incidents.count)
    counts = f"{units.plural(incidents.count, 'incident')}, and {units.plural(incidents.captures, 'snapshot')} taken."
    report.say(counts)
    rows = report.table("incidents", _COLUMNS)
    for signature, cause, at, kept, times in incidents.latest.values():
        path, core = (kept.record_path, kept.core_path) if kept else (None, None)
        rows.append(
            {"signature": signature, "kept_at": round(at), "times": times, "report": path, "core": core}
        )
        if "severity" in cause:
            report.find(cause["code"], cause["severity"], cause["message"], cause["advice"])
        else:
            report.gap(cause["code"], cause["message"], cause["advice"])
        if kept is None:
            report.find(
                "not-kept", WARNING, f"{signature} could not be kept", "The log says why; see --reserve."
            )
    if incidents.passed_over:
        message = f"it ended {units.plural(incidents.passed_over, 'more time')} than could be explained"
        report.gap("over-limit", message, "See its log, and --max-captures.")


def show_course(watch: Watch, report: Report) -> None:
    report.summary.update(turns=watch.turns, restarts=watch.restarts)
    report.say(f"Watched {watch.program or 'nothing'} for {units.plural(watch.turns, 'turn')}.", "heading")
    if not watch.program:
        report.gap("never-seen", "the daemon was never seen to run", "Check what -p names.")
    if watch.put_off:
        message = f"{watch.put_off}, and the limit on captures kept that from being looked into"
        report.gap("over-limit", message, "Run `gdbext triage`.")


def textfile(watch: Watch, program: str) -> str:
    """With the figures of the last triage of this run."""
    found: List[Metric] = list(_metrics(watch))
    if watch.incidents.last_triage:
        found += prometheus.of_record(watch.incidents.last_triage, watch.incidents.last_triage_at)
    return prometheus.render(found, "sentry", program)


def _metrics(watch: Watch) -> Iterator[Metric]:
    incidents, lookout = watch.incidents, watch.lookout
    yield Metric("sentry_timestamp_seconds", "When sentry last looked.", round(time.time()))
    yield Metric("sentry_daemon_up", "1 while the daemon runs.", watch.run is not None)
    yield Metric("sentry_restarts_total", "Restarts of the daemon.", watch.restarts)
    yield Metric("sentry_captures_total", "Snapshots taken.", incidents.captures)
    yield Metric("sentry_incidents_total", "Incidents.", incidents.count)
    yield Metric("sentry_open_incidents", "Incidents that still go on.", len(watch.open))
    yield Metric(
        "sentry_last_incident_timestamp_seconds", "When the last was kept.", round(incidents.latest_at or 0)
    )
    yield Metric(
        "sentry_capture_put_off", "1 while a suspicion waits for the limit on captures.", bool(watch.put_off)
    )
    lasting = [sign.kind for sign in watch.suspicions.lasting()]
    for kind in _KINDS:
        yield Metric("sentry_suspicions", "Signs that have lasted.", lasting.count(kind), {"kind": kind})
    if lookout and signs.DESCRIPTORS in lookout.amounts:
        yield Metric("sentry_resident_memory_bytes", "The daemon's resident memory.", lookout.resident_bytes)
        yield Metric("sentry_threads", "The daemon's threads.", lookout.amounts[signs.THREADS])
        yield Metric("sentry_open_fds", "The daemon's descriptors.", lookout.amounts[signs.DESCRIPTORS])
        yield Metric("sentry_max_fds", "The limit on its descriptors.", lookout.limits[signs.DESCRIPTORS])
        yield Metric(
            "sentry_waiting_connections", "TCP connections yet to be accepted.", lookout.waiting_connections
        )
