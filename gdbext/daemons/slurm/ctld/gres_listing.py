"""slurm-gres: what each node has, and what jobs and steps hold or ask for."""

import functools
import operator
from typing import Dict, Iterator, List, NamedTuple

from gdbext.daemons.slurm.common import states
from gdbext.daemons.slurm.common.gres import Gres, GresReader
from gdbext.daemons.slurm.common.typed_ids import Typed
from gdbext.daemons.slurm.ctld import null_arrays
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.daemons.slurm.ctld.jobs import Job, Step, note_steps_elsewhere
from gdbext.daemons.slurm.ctld.nodes import Node

_REQUEST_FIELDS = ("gres_per_job", "gres_per_node|gres_cnt_alloc", "gres_per_socket", "gres_per_task")
_ARRAYS = ("gres_bit_alloc", "gres_bit_step_alloc", "gres_cnt_step_alloc")
_MOST_TYPES = 256


class NodeGres(NamedTuple):
    node: str
    name: str
    types: List[str]
    allocated: int
    available: int
    devices: int  # those in use, as bits
    address: int


class Holding(NamedTuple):
    """Of one gres on one node."""

    gres: str
    node: str
    amount: int
    devices: int  # as bits


class JobGres(NamedTuple):
    job_id: int
    state: str
    held: Holding
    in_steps: Holding
    null_arrays: List[str]
    address: int


class StepGres(NamedTuple):
    step_id: str
    job_id: int
    held: Holding


class Request(NamedTuple):
    job_id: int
    gres: str
    per_job: int
    per_node: int
    per_socket: int
    per_task: int


class GresListing(NamedTuple):
    nodes: List[NodeGres]
    jobs: List[JobGres]
    steps: List[StepGres]
    requests: List[Request]
    null_step_arrays: int
    shown_ids: Dict[int, str]  # squeue's, of the jobs above


def chosen(cluster: Cluster, job_ids: Typed, node: Typed, partition: Typed, user: Typed) -> GresListing:
    wanted = cluster.chosen_nodes(node, partition)
    jobs = cluster.of_users(cluster.chosen_jobs(job_ids), user)
    if wanted != -1:
        jobs = [job for job in jobs if cluster.nodes_held_by(job) & wanted]
    if job_ids or user:
        wanted &= functools.reduce(operator.or_, map(cluster.nodes_held_by, jobs), 0)
    note_steps_elsewhere(jobs, cluster.problems)
    nodes = [each for each in cluster.nodes if wanted >> each.index & 1]
    listing = _read(cluster, nodes, jobs)
    if not (node or partition):
        return listing
    names = {each.name for each in nodes}
    return listing._replace(
        jobs=[each for each in listing.jobs if each.held.node in names],
        steps=[each for each in listing.steps if each.held.node in names],
    )


def _read(cluster: Cluster, nodes: List[Node], jobs: List[Job]) -> GresListing:
    reader, found = GresReader(cluster.controller), GresListing([], [], [], [], 0, {})
    for node in nodes:
        with node.reading(cluster.problems):
            present = (gres for gres in reader.of_node(node.record) if gres.is_present)
            found.nodes.extend(_of_node(cluster, node, gres) for gres in present)
    nulls = null_arrays.Tally(cluster.controller, cluster.problems)
    for job in jobs:
        with job.reading(cluster.problems):
            for gres in reader.of_job(job.record):
                # A finished job keeps its arrays, but holds nothing.
                if nulls.judge(job, gres) or job.is_active or job.is_completing:
                    found.jobs.extend(of_job(cluster, job, gres))
            for gres in reader.requested_by(job.record) if job.base_state == states.PENDING else ():
                amounts = (gres.state.number(field, 0) for field in _REQUEST_FIELDS)
                found.requests.append(Request(job.id, gres.label, *amounts))
            for step in job.steps() if job.is_active or job.is_completing else ():
                for gres in reader.of_step(step.record):
                    found.steps.extend(_of_step(cluster, step, gres))
    nulls.note_the_normal()
    listed = {each.job_id for rows in (found.jobs, found.steps, found.requests) for each in rows}
    for job in (job for job in jobs if job.id in listed):
        with job.reading(cluster.problems):
            found.shown_ids[job.id] = job.shown_id
    return found._replace(null_step_arrays=nulls.step_arrays)


def _of_node(cluster: Cluster, node: Node, gres: Gres) -> NodeGres:
    state = gres.state
    type_count = min(state.number("type_cnt", 0), _MOST_TYPES)
    type_names = state.numbers("type_name|type_model", type_count) if type_count else ()
    types = [state.memory.text(name) for name in type_names]
    allocated, available = state.number("gres_cnt_alloc"), state.number("gres_cnt_avail")
    devices = cluster.controller.bitmaps.bits(state.number("gres_bit_alloc"))
    return NodeGres(node.name, gres.name, types, allocated, available, devices, state.address)


def _node_names(cluster: Cluster, job: Job, gres: Gres) -> List[str]:
    names = [cluster.nodes.name(index) for index in job.node_indices()] if gres.node_count else []
    return names + ["?"] * (gres.node_count - len(names))


def of_job(cluster: Cluster, job: Job, gres: Gres) -> Iterator[JobGres]:
    state, job_state = gres.state, states.job_state(job.state, cluster.controller.series)[0]
    in_steps = state.numbers("gres_cnt_step_alloc", gres.node_count) or [0] * gres.node_count
    columns = (gres.counts(), gres.bitmaps("gres_bit_alloc"), in_steps, gres.bitmaps("gres_bit_step_alloc"))
    for node, amount, devices, step_amount, step_devices in zip(_node_names(cluster, job, gres), *columns):
        held = Holding(gres.label, node, amount, devices.bits if devices else 0)
        by_steps = Holding(held.gres, node, step_amount, step_devices.bits if step_devices else 0)
        nulls = [array for array in _ARRAYS if not state.number(array)]
        yield JobGres(job.id, job_state, held, by_steps, nulls, state.address)


def _of_step(cluster: Cluster, step: Step, gres: Gres) -> Iterator[StepGres]:
    in_use = cluster.controller.bitmaps.bits(gres.state.number("node_in_use"))
    per_node = zip(_node_names(cluster, step.job, gres), gres.counts(), gres.bitmaps("gres_bit_alloc"))
    for position, (node, amount, devices) in enumerate(per_node):
        if in_use >> position & 1:
            yield StepGres(
                step.id, step.job.id, Holding(gres.label, node, amount, devices.bits if devices else 0)
            )
