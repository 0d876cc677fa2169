"""One line about what a pointer points at, for gdb's `print` and `bt`. None of it walks a structure."""

from gdbext.base import units
from gdbext.daemons.slurm.common import states
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.jobs import Job
from gdbext.daemons.slurm.ctld.nodes import Node

_LONGEST = 80
_MOST_BITS = 4096


def describe(controller: Controller, printer: str, address: int) -> str:
    return {"slurm-bitmap": _bitmap, "slurm-list": _list, "slurm-job": _job, "slurm-node": _node}[printer](
        controller, address
    )


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "..."


def _bitmap(controller: Controller, address: int) -> str:
    bitmap = controller.bitmaps.read(address)
    assert bitmap
    lowest = max((bitmap.bits & -bitmap.bits).bit_length() - 1, 0)
    first = bitmap._replace(bits=bitmap.bits & (1 << lowest + _MOST_BITS) - 1)
    ranges = _short(str(first) + ("" if first == bitmap else "..."))
    return f"bitmap [{ranges}] of {bitmap.size}"


def _list(controller: Controller, address: int) -> str:
    header = controller.lists.header(address)
    destructor = controller.target.modules.symbol_at(header.number("fDel"))
    owner = f", freed by {destructor.name}" if destructor else ""
    return f"list of {units.plural(header.number('count'), 'element')}{owner}"


def _job(controller: Controller, address: int) -> str:
    job = Job.at(controller, address)
    base, flags, _ = states.job_state(job.state, controller.series)
    nodes = _short(job.record.text("nodes", _LONGEST + 1))
    name = _short(job.record.text("name", _LONGEST + 1))
    return f'job {job.id} "{name}" {"+".join([base, *flags])}' + (f" on {nodes}" if nodes else "")


def _node(controller: Controller, address: int) -> str:
    record = controller.target.record(controller.target.type("struct node_record"), address)
    node = Node(controller, 0, record)
    return f"node {_short(node.name)} {'+'.join([node.state, *node.flags])}"
