"""torque-check: what pbs_server holds, and where its memory went."""

from typing import Dict, Iterable

from gdbext.base import units
from gdbext.daemons.torque.attributes import Value
from gdbext.daemons.torque.check import Part
from gdbext.daemons.torque.connections import SVR_CONN, Connections
from gdbext.daemons.torque.inventory import Jobs, Nodes, OtherLists, Queues, Release, ServerAttributes
from gdbext.daemons.torque.job_memory import JobMemory, LargestJobs
from gdbext.daemons.torque.lost_memory import Leaks, Owners
from gdbext.daemons.torque.server import state_name
from gdbext.report import Column, Report, Row
from gdbext.views.heap.shared import BLOCKS, BYTES, GUESS

_SERVER_STATES: Dict[Value, Value] = dict(
    enumerate(("down", "starting", "hot start", "running", *3 * ["shutting down"]))
)
_FIRST_ROWS = 10

_STATE, _QUEUE, _JOBS = Column("state", "STATE"), Column("queue", "QUEUE"), Column("jobs", "JOBS", "count")
_ATTRIBUTE = Column("attribute", "ATTRIBUTE")


def show(parts: Iterable[Part], report: Report, brief: bool = False) -> None:
    """`brief` leaves out the text of attributes, which may name people and hosts."""
    for part in parts:
        if isinstance(part, Release):
            version, layout = part
            report.summary.update(version=version, layout=layout)
            report.say(f"pbs_server {version or 'of unknown version'}, in the {layout} layout", "heading")
        elif isinstance(part, Jobs):
            report.summary["jobs"] = part.total
            rows = report.table("job_states", (_STATE, _JOBS), units.plural(part.total, "job"), "No jobs.")
            rows += [{"state": state_name(state), "jobs": n} for state, n in sorted(part.by_state.items())]
        elif isinstance(part, Queues):
            _queues(part, brief, report)
        elif isinstance(part, Nodes):
            _nodes(part, report)
        elif isinstance(part, ServerAttributes):
            _server_attributes(part, brief, report)
        elif isinstance(part, OtherLists):
            report.table("lists", ()).extend(
                {"list": name, "elements": n} for name, n in part.lengths.items()
            )
        elif isinstance(part, JobMemory):
            _job_memory(part, report)
        elif isinstance(part, LargestJobs):
            _largest_jobs(part, report)
        elif isinstance(part, Connections):
            _connections(part, report)
        elif isinstance(part, Owners):
            title = f"Heap in use: {units.size(part.used_bytes)}"
            rows = report.table("owners", (Column("owner", "OWNER"), BLOCKS, BYTES), title, first_rows=5)
            rows += [{"owner": each.path, "blocks": each.blocks, "bytes": each.bytes} for each in part.owners]
        elif isinstance(part, Leaks):
            _leaks(part, report)
        else:
            report.summary["used_bytes"] = part.used_bytes


def _queues(found: Queues, brief: bool, report: Report) -> None:
    report.summary["queues"] = found.total
    if found.queues is None:
        return
    columns = (_QUEUE, _JOBS, Column("enabled", "ENABLED"), Column("started", "STARTED"))
    rows = report.table("queues", columns, units.plural(found.total, "queue"), "No queues.", _FIRST_ROWS)
    for address, name, jobs, attributes in found.queues:
        row: Row = {"queue": name, "jobs": jobs, "address": hex(address)}
        row.update(enabled=bool(attributes.get("enabled")), started=bool(attributes.get("started")))
        rows.append(row if brief else {**row, "attributes": attributes})


def _nodes(found: Nodes, report: Report) -> None:
    count = report.summary["nodes"] = len(found.nodes)
    columns = (
        Column("node", "NODE"),
        _STATE,
        Column("slots", "SLOTS", "count"),
        Column("gpus", "GPUS", "count"),
    )
    rows = report.table("nodes", columns, units.plural(count, "node"), "No nodes.", _FIRST_ROWS)
    for address, name, states, slots, gpus in found.nodes:
        rows.append({"node": name, "state": states, "slots": slots, "gpus": gpus, "address": hex(address)})


def _server_attributes(found: ServerAttributes, brief: bool, report: Report) -> None:
    columns = (_ATTRIBUTE, Column("value", "VALUE"))
    rows = report.table("server_attributes", columns, "Server attributes", "", _FIRST_ROWS)
    for name, value in found.values:
        if not brief or isinstance(value, int):
            shown = _SERVER_STATES.get(value, value) if name == "server_state" else value
            rows.append({"attribute": name, "value": shown})


def _job_memory(found: JobMemory, report: Report) -> None:
    jobs, total, attributes = found
    report.summary.update(job_bytes=total, bytes_per_job=total // jobs if jobs else None)
    title = f"Memory of jobs: {units.size(total)}, {units.size(total / max(jobs, 1))} a job"
    rows = report.table("attributes", (_ATTRIBUTE, _JOBS, BYTES), title, first_rows=6)
    rows += [{"attribute": each.name, "jobs": each.jobs, "bytes": each.bytes} for each in attributes]


def _largest_jobs(found: LargestJobs, report: Report) -> None:
    largest = Column("largest_attribute", "LARGEST ATTRIBUTE")
    columns = (Column("job_id", "JOB"), _STATE, _QUEUE, Column("user", "USER"), BYTES, largest)
    rows = report.table("jobs", columns, "Largest jobs", first_rows=5)
    for address, job_id, state, queue, user, size, attribute in found.jobs:
        row = {"job_id": job_id, "state": state_name(state), "queue": queue, "user": user, "bytes": size}
        rows.append({**row, "largest_attribute": attribute, "address": hex(address)})


def _connections(found: Connections, report: Report) -> None:
    channels, open_from, closed, wasted = found
    columns = (
        Column("descriptor", "DESCRIPTOR", "id"),
        Column("open", "OPEN"),
        Column("read_buffer_bytes", "READ BUFFER", "bytes"),
        Column("write_buffer_bytes", "WRITE BUFFER", "bytes"),
    )
    caveat = " (open as svr_conn says; a core has no file information)" if open_from == SVR_CONN else ""
    rows = report.table("connections", columns, f"Connection buffers{caveat}", first_rows=5)
    rows += [
        {"descriptor": number, "open": is_open, "read_buffer_bytes": read, "write_buffer_bytes": write}
        for number, is_open, read, write in channels
    ]
    report.summary["connection_buffer_bytes"] = sum(channel.bytes for channel in channels)
    if open_from:
        report.summary.update(
            closed_connections=closed, closed_connection_bytes=wasted, open_descriptors_from=open_from
        )


def _leaks(found: Leaks, report: Report) -> None:
    _, lost, leaks = found
    report.summary.update(leaked_blocks=sum(leak.blocks for leak in leaks), leaked_bytes=lost)
    rows = report.table("leaks", (Column("name", "LOST"), BLOCKS, BYTES, GUESS), "", "No memory is lost.", 5)
    keys = ("name", "blocks", "bytes", "evidence", "guess")
    rows += [{key: getattr(leak, key) for key in keys} for leak in leaks]
