"""`$job(42)` and its like: the record that a user names, as a typed pointer."""

from typing import Callable, Dict, List

from gdbext.base import units
from gdbext.base.errors import UsageError
from gdbext.base.problems import Problems
from gdbext.daemons.function_calls import Pointer
from gdbext.daemons.slurm.common import typed_ids
from gdbext.daemons.slurm.ctld import job_choice, job_table, nodes, not_found
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.jobs import Job


def _job(controller: Controller, typed: str) -> Job:
    controller.require_records()
    return job_choice.one(job_table.read(controller, Problems()), typed)


def job(controller: Controller, typed: str) -> Pointer:
    record = _job(controller, typed).record
    return Pointer(record.type, record.address)


def step(controller: Controller, of_job: str, name: str = "") -> Pointer:
    found, in_id = _job(controller, of_job), typed_ids.jobs([of_job])[0].step
    if name and in_id and name != in_id:
        raise UsageError(f"`{of_job}` and `{name}` name two steps", "Give one of them.")
    name = name or in_id or ""
    steps = {each.name: each.record for each in found.steps()}
    if name not in steps:
        advice = f"It has {units.listed(list(steps)) or 'none'}."
        raise UsageError(f"job {found.id} has no step {name}".strip(), advice)
    return Pointer(steps[name].type, steps[name].address)


def _name(typed: str) -> str:
    return ",".join(typed_ids.names([typed]))


def node(controller: Controller, typed: str) -> Pointer:
    name = _name(typed)
    records = {each.name: each.record for each in nodes.table(controller, Problems())}
    not_found.report("node", [name] * (name not in records), True, records, "", Problems())
    return Pointer(records[name].type, records[name].address)


def partition(controller: Controller, name: str) -> Pointer:
    type_, name = controller.partition_type, _name(name).rstrip("*")
    addresses = controller.lists.items(controller.variable("part_list").number())
    known = {controller.target.record(type_, address).text("name"): address for address in addresses}
    not_found.report("partition", [name] * (name not in known), True, known, "", Problems())
    return Pointer(type_, known[name])


def names(controller: Controller, kind: str) -> List[str]:
    """To complete to."""
    if kind == "node":
        return [each.name for each in nodes.table(controller, Problems())]
    return list(nodes.partitions(controller, Problems())) if kind == "partition" else []


LOOKUPS: Dict[str, Callable[..., Pointer]] = {"job": job, "step": step, "node": node, "partition": partition}
