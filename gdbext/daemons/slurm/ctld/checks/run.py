"""Running the rules, and saying how far their findings can be trusted."""

import itertools

from gdbext.base import units
from gdbext.base.problems import NOTE, WARNING
from gdbext.daemons.slurm.ctld import locks, null_arrays
from gdbext.daemons.slurm.ctld.checks import gres, jobs, nodes, select, structure
from gdbext.daemons.slurm.ctld.checks.records import Rule, Scene
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.report import Column, Report, Row

RULES = (*structure.RULES, *jobs.RULES, *nodes.RULES, *select.RULES, *gres.RULES)
_MOST_BREACHES = 1000
# No writer passes through these states on its way.
_NEVER_TRANSIENT = ("list-cycle", "absurd-count")
_COLUMNS = (
    Column("code", "RULE"),
    Column("result", "RESULT"),
    Column("breaches", "RECORDS", "count"),
    Column("holds", "SHOULD HOLD"),
)


def check(cluster: Cluster) -> None:
    report = cluster.report
    first_finding = len(report.problems.findings)
    scene = Scene(cluster)
    with report.problems.attempt("the controller's locks"):
        locks.read(cluster.controller)
    rows = [_run(rule, scene) for rule in RULES]
    unsettled = cluster.writers or _starting(cluster)
    if unsettled:
        _demote(report, first_finding)
        report.problems.findings[:] = [
            finding for finding in report.problems.findings if finding.code != "provisional"
        ]
        target = cluster.controller.target
        is_stored = target.core and not target.running_pid
        advice = "" if is_stored else "Run this again. If the lock is never released, run `hang-explain`."
        report.gap("provisional", f"{unsettled}, so records that disagree are only notes", advice)
    _judge_null_arrays(scene)

    passed = sum(row["result"] == "holds" for row in rows)
    report.summary.update(
        jobs=len(scene.jobs), nodes=sum(1 for _ in scene.nodes), rules=len(rows), rules_holding=passed
    )
    checked = f"{units.plural(len(scene.jobs), 'job')} and {units.plural(report.summary['nodes'], 'node')}"
    report.say(
        f"{cluster.title}: {passed} of {len(rows)} rules hold for {checked}",
        "clean" if report.status == "clean" else "heading",
    )
    report.table("rules", ()).extend(rows)
    report.table("failed_rules", _COLUMNS).extend(row for row in rows if row["result"] != "holds")


def _run(rule: Rule, scene: Scene) -> Row:
    report = scene.cluster.report
    row = {"code": rule.code, "result": "not checked", "breaches": 0, "holds": rule.holds.rstrip(".")}
    with report.problems.attempt(f"rule {rule.code}"), report.problems.surviving(f"rule {rule.code}"):
        breaches = list(itertools.islice(rule.test(scene), _MOST_BREACHES))
        if breaches and rule.adds_up and report.problems.has_unread_records:
            return row
        for message, records, is_doubtful, excuse in breaches:
            if excuse:
                report.find(rule.code, NOTE, f"{message}; {excuse}", **records)
            else:
                report.find(
                    rule.code, WARNING if is_doubtful else rule.severity, message, rule.advice, **records
                )
        unexcused = sum(not found.excuse for found in breaches)
        row.update(result="broken" if unexcused else "holds", breaches=unexcused)
    return row


def _starting(cluster: Cluster) -> str:
    with cluster.report.problems.attempt("the select plugin's state"):
        flag = cluster.controller.plugin_variable("select_state_initializing")
        if flag and flag.number():
            return "the controller is starting or reconfiguring"
    return ""


def _demote(report: Report, first: int) -> None:
    report.problems.findings[first:] = [
        finding if finding.code in _NEVER_TRANSIENT else finding._replace(severity=NOTE, advice="")
        for finding in report.problems.findings[first:]
    ]


def _judge_null_arrays(scene: Scene) -> None:
    tally = null_arrays.Tally(scene.controller, scene.cluster.report)
    for job in scene.jobs:
        if job.record.number("gres_list_alloc|gres_list"):
            with scene.reading(job):
                for held in scene.gres.of_job(job.record):
                    tally.judge(job, held)
    tally.note_the_normal()
