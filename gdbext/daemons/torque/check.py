"""`torque-check`: what pbs_server holds, whether its lists agree, and where its memory went."""

import collections
from typing import Dict

from gdbext.base import units
from gdbext.daemons.torque import job_memory, lost_memory
from gdbext.daemons.torque.attributes import Attributes, Value
from gdbext.daemons.torque.connections import check_connections
from gdbext.daemons.torque.consistency import Consistency, report_damaged_job
from gdbext.daemons.torque.server import JOB_STATES, Server, state_name, version
from gdbext.report import Column, Report, Row
from gdbext.target.target import Target

# These are stale, except while the server answers `qstat -B`.
_REFRESHED_FOR_QSTAT = ("total_jobs", "state_count", "net_counter")
_SERVER_STATES: Dict[Value, Value] = dict(
    enumerate(("down", "starting", "hot start", "running", *3 * ["shutting down"]))
)
_FIRST_ROWS = 10

_STATE_COLUMNS = (Column("state", "STATE"), Column("jobs", "JOBS", "count"))
_QUEUE_COLUMNS = (
    Column("queue", "QUEUE"),
    Column("jobs", "JOBS", "count"),
    Column("enabled", "ENABLED"),
    Column("started", "STARTED"),
)
_NODE_COLUMNS = (
    Column("node", "NODE"),
    Column("state", "STATE"),
    Column("slots", "SLOTS", "count"),
    Column("gpus", "GPUS", "count"),
)
_ATTRIBUTE_COLUMNS = (Column("attribute", "ATTRIBUTE"), Column("value", "VALUE"))


def check(target: Target, report: Report, contents: bool) -> None:
    """`triage` passes no `contents`: it wants no job's own row or attribute's text, and shows the heap itself."""
    with report.problems.attempt():
        _Checker(target.derived(Server), report, contents).run()
    if contents:
        with report.problems.attempt("lost memory"):
            lost_memory.check_heap(target, report)
    # Damage comes first, and then the largest loss.
    report.problems.findings.sort(
        key=lambda finding: ("bytes" in finding.details, -finding.details.get("bytes", 0))
    )


class _Checker:
    def __init__(self, server: Server, report: Report, contents: bool) -> None:
        self._server = server
        self._target = server.target
        self._report = report
        self._contents = contents
        self._consistency = Consistency(server.target, report)
        self._states: Dict[int, int] = {}  # of each readable job, by its address

    def run(self) -> None:
        server, report = self._server, self._report
        steps = (
            ("version", self._version),
            ("jobs", self._jobs),
            ("queues", self._queues),
            ("nodes", self._nodes),
            ("server attributes", self._server_attributes),
            ("lists", self._other_lists),
            ("memory of jobs", lambda: job_memory.check_jobs(server, self._states, self._contents, report)),
            ("connection buffers", lambda: check_connections(self._target, server.is_linked, report)),
        )
        for what, step in steps:
            with report.problems.attempt(what), report.problems.surviving(what):
                step()

    def _version(self) -> None:
        release, layout = version(self._target), self._server.layout
        self._report.summary.update(version=release, layout=layout)
        self._report.say(f"pbs_server {release or 'of unknown version'}, in the {layout} layout", "heading")
        if not f"{release}.".startswith(f"{layout}."):
            self._report.gap(
                "unknown-version",
                f"pbs_version is {release or 'not set'}, so the numbers of states and attribute types are "
                f"assumed to be those of {layout}",
                "Compare the tables with `qstat` and `pbsnodes`, and please report the version.",
            )

    def _jobs(self) -> None:
        server, report = self._server, self._report
        chain, field = server.jobs(), server.job_type.field("ji_qs.ji_state")
        self._consistency.links(server.all_jobs, chain, server.describe_job)
        for job in chain.elements:
            with report.problems.surviving(f"a job of {server.all_jobs}"):
                state = self._target.memory.integer(job + field.offset, field.type.size, signed=True)
                if 0 <= state < len(JOB_STATES):
                    self._states[job] = state
                else:
                    message = f"{server.describe_job(job)} is in state {state}, which does not exist"
                    report_damaged_job(job, message, report)
        counts, total = collections.Counter(self._states.values()), len(chain.elements)
        report.summary["jobs"] = total
        rows = report.table("job_states", _STATE_COLUMNS, units.plural(total, "job"), "No jobs.")
        rows += [{"state": state_name(state), "jobs": count} for state, count in sorted(counts.items())]
        stated = server.record.number("sv_qs.sv_numjobs")
        self._consistency.count("sv_numjobs", stated, server.all_jobs, chain)
        if stated == len(self._states):
            self._consistency.states("sv_jobstates", server.record.member("sv_jobstates"), counts)

    def _queues(self) -> None:
        server, report = self._server, self._report
        chain = server.queues()
        self._consistency.links("svr_queues", chain)
        self._consistency.count("sv_numque", server.record.number("sv_qs.sv_numque"), "svr_queues", chain)
        report.summary["queues"] = len(chain.elements)
        attributes = Attributes(self._target, "que_attr_def", server.queue_type.field("qu_attr").type)
        title = units.plural(len(chain.elements), "queue")
        rows = report.table("queues", _QUEUE_COLUMNS, title, "No queues.", _FIRST_ROWS)
        for address in chain.elements:
            with report.problems.surviving(f"the queue at {address:#x}"):
                rows.append(self._queue(address, attributes))

    def _queue(self, address: int, attributes: Attributes) -> Row:
        queue = self._target.record(self._server.queue_type, address)
        name, jobs = queue.text("qu_qs.qu_name"), self._server.jobs_of(queue)
        self._consistency.links(f"qu_jobs of queue {name}", jobs, self._server.describe_job)
        self._consistency.count(f"qu_numjobs of queue {name}", queue.number("qu_numjobs"), "its list", jobs)
        values = dict(attributes.values(queue.member("qu_attr").address))
        row: Row = {"queue": name, "jobs": len(jobs.elements), "address": hex(address)}
        row.update(enabled=bool(values.get("enabled")), started=bool(values.get("started")))
        return {**row, "attributes": values} if self._contents else row

    def _nodes(self) -> None:
        chain, rows = self._server.nodes(), []
        self._consistency.links("the node table", chain)
        for address in chain.elements:
            with self._report.problems.surviving(f"the node at {address:#x}"):
                node = self._server.node(address)
                if node:
                    row = {"node": node.name, "state": node.states, "slots": node.slots, "gpus": node.gpus}
                    rows.append({**row, "address": hex(address)})
        self._report.summary["nodes"] = len(rows)
        title = units.plural(len(rows), "node")
        self._report.table("nodes", _NODE_COLUMNS, title, "No nodes.", _FIRST_ROWS).extend(rows)

    def _server_attributes(self) -> None:
        server = self._server
        rows = self._report.table(
            "server_attributes", _ATTRIBUTE_COLUMNS, "Server attributes", "", _FIRST_ROWS
        )
        for name, value in server.attributes.values(server.record.member("sv_attr").address):
            if name not in _REFRESHED_FOR_QSTAT and (self._contents or isinstance(value, int)):
                shown = _SERVER_STATES.get(value, value) if name == "server_state" else value
                rows.append({"attribute": name, "value": shown})

    def _other_lists(self) -> None:
        rows = self._report.table("lists", ())
        for name, chain in self._server.other_lists().items():
            self._consistency.links(name, chain)
            rows.append({"list": name, "elements": len(chain.elements)})
