"""One line about a record of the controller, for gdb's `print` and `bt`. None of it walks a structure."""

import contextlib
from typing import Callable, Dict, Optional, Sequence

from gdbext.base import units
from gdbext.base.errors import Incomplete
from gdbext.daemons.slurm.common import printers, reasons, record_facts, states
from gdbext.daemons.slurm.common.printers import LONGEST, short
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.jobs import Job, Step
from gdbext.daemons.slurm.ctld.nodes import Node

_STATE_FIELDS: Dict[Sequence[str], Sequence[str]] = {
    record_facts.JOB: ("job_state", "state_reason"),
    record_facts.STEP: ("state",),
    record_facts.NODE: ("node_state",),
}


def _job(controller: Controller, address: int) -> str:
    job = Job.at(controller, address)
    base, flags, _ = states.job_state(job.state, controller.series)
    nodes = short(job.record.text("nodes", LONGEST + 1))
    name = short(job.record.text("name", LONGEST + 1))
    return f'job {job.id} "{name}" {"+".join([base, *flags])}' + (f" on {nodes}" if nodes else "")


def _node(controller: Controller, address: int) -> str:
    record = controller.target.record(controller.target.type("struct node_record"), address)
    node = Node(controller, 0, record)
    return f"node {short(node.name)} {'+'.join([node.state, *node.flags])}"


def _step(controller: Controller, address: int) -> str:
    record = controller.target.record(controller.step_type, address)
    step = Step(Job.at(controller, record.number("job_ptr")), record)
    return f'step {step.id} "{short(record.text("name", LONGEST + 1))}"'


def _partition(controller: Controller, address: int) -> str:
    record = controller.target.record(controller.partition_type, address)
    nodes = short(record.text("nodes", LONGEST + 1)) if record.has("nodes") else ""
    return f"partition {short(record.text('name', LONGEST + 1))}" + f" on {nodes}" * bool(nodes)


def _resources(controller: Controller, address: int) -> str:
    record = controller.target.record(controller.target.type("struct job_resources"), address)
    cpus = f"{units.plural(record.number('ncpus'), 'CPU')} on " if record.has("ncpus") else ""
    nodes = short(record.text("nodes", LONGEST + 1)) if record.has("nodes") else ""
    return f"resources: {cpus}{units.plural(record.number('nhosts'), 'node')}" + f", {nodes}" * bool(nodes)


def state_at(controller: Controller, address: int, size: int) -> Optional[str]:
    """A number does not say which field it is, but the magic of the record around it does."""
    for magic, names in record_facts.MAGICS.items():
        for field in _STATE_FIELDS.get(names, ()):
            with contextlib.suppress(Incomplete):
                type_ = controller.target.type(*names)
                record = controller.target.record(type_, address - type_.field(field).offset)
                if type_.field(field).type.size == size and record.member("magic").number() == magic:
                    number = record.number(field)
                    if field == "state_reason":
                        return reasons.in_build(controller).get(number) or "None"
                    decode = states.node_state if field == "node_state" else states.job_state
                    base, flags = decode(number, controller.series)[:2]
                    return "+".join([base, *flags])
    return None


PRINTERS: Dict[str, Callable[[Controller, int], str]] = {
    **printers.PRINTERS,
    "slurm-job": _job,
    "slurm-node": _node,
    "slurm-step": _step,
    "slurm-partition": _partition,
    "slurm-resources": _resources,
}
