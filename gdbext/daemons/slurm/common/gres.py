"""Generic resources (GPUs and the like) of nodes, jobs and steps."""

import contextlib
from typing import Dict, Iterator, List, Optional

from gdbext.base.errors import Incomplete
from gdbext.base.problems import Damaged
from gdbext.cdata.records import Record
from gdbext.daemons.slurm.common.bitmaps import Bitmap
from gdbext.daemons.slurm.common.constants import MOST_NODES
from gdbext.daemons.slurm.common.process import SlurmProcess

_NO_CONSUME = 0xFFFFFFFFFFFFFFFD
_SHARED_FLAG = 0x200
_SHARED_NAMES = ("mps", "shard")
_MOST_PLUGINS = 1024


class Gres:
    """One element of a gres list: `state` is its gres_node_state_t, gres_job_state_t or gres_step_state_t."""

    def __init__(self, process: SlurmProcess, name: str, wrapper: Record, state: Record) -> None:
        self._process = process
        self.name = name
        self.wrapper = wrapper
        self.state = state

    @property
    def is_shared(self) -> bool:
        """Several jobs may use one device."""
        return self.name in _SHARED_NAMES or bool(self.wrapper.number("config_flags", 0) & _SHARED_FLAG)

    @property
    def is_present(self) -> bool:
        """Of a node, whose list has an element for every gres that any node has."""
        return bool(self.state.number("gres_cnt_avail") or self.state.number("gres_cnt_alloc"))

    @property
    def label(self) -> str:
        """For a job or step, with its type: `gpu:a100`."""
        type_name = self.state.text("type_name|type_model") if self.state.has("type_name|type_model") else ""
        return f"{self.name}:{type_name}" if type_name else self.name

    @property
    def node_count(self) -> int:
        """The length of a job's or step's arrays; 0 until it is allocated."""
        count = self.state.number("node_cnt")
        if count > MOST_NODES:
            raise Damaged("absurd-count", self.state.address, f"its {self.name} gres claims {count:,} nodes")
        return count

    def bitmaps(self, array: str) -> List[Optional[Bitmap]]:
        """One for each of the job's nodes. A NULL array is never followed: it gives None for each."""
        pointers = self.state.numbers(array, self.node_count) or [0] * self.node_count
        return [self._process.bitmaps.read(pointer) for pointer in pointers]

    def counts(self) -> List[int]:
        """What a job or step holds on each of the job's nodes."""
        state = self.state
        if state.has("gres_cnt_node_alloc") and state.number("gres_cnt_node_alloc"):
            counts = state.numbers("gres_cnt_node_alloc", self.node_count)
            return [0 if count == _NO_CONSUME else count for count in counts]
        # Before 18.08, one count serves every node.
        return [state.number("gres_cnt_alloc|gres_per_node")] * self.node_count


class GresReader:
    def __init__(self, process: SlurmProcess) -> None:
        self._process = process
        self._names: Optional[Dict[int, str]] = None

    def of_node(self, node: Record) -> Iterator[Gres]:
        return self.in_list(node.number("gres_list"), "node")

    def of_job(self, job: Record) -> Iterator[Gres]:
        """What it was given. From 21.08 the request is a list of its own, which must not be added."""
        return self.in_list(job.number("gres_list_alloc|gres_list"), "job")

    def requested_by(self, job: Record) -> Iterator[Gres]:
        return self.in_list(job.number("gres_list_req|gres_list"), "job")

    def of_step(self, step: Record) -> Iterator[Gres]:
        return self.in_list(step.number("gres_list_alloc|gres_list"), "step")

    def in_list(self, address: int, kind: str) -> Iterator[Gres]:
        """`kind` is node, job or step."""
        target = self._process.target
        for item in self._process.lists.items(address):
            wrapper = target.record(target.type("gres_state_t"), item)
            state = wrapper.follow("gres_data", target.type(f"gres_{kind}_state_t"))
            if state:
                yield Gres(self._process, self._name(wrapper.number("plugin_id")), wrapper, state)

    def _name(self, plugin_id: int) -> str:
        if self._names is None:
            self._names = {}
            with contextlib.suppress(Incomplete):
                count = min(max(self._process.variable("gres_context_cnt").number(), 0), _MOST_PLUGINS)
                for context in self._process.variable("gres_context").elements("", count):
                    self._names[context.number("plugin_id")] = context.text("gres_name", 256)
        # The id of a name of up to four letters spells it.
        spelled = plugin_id.to_bytes(4, "little").rstrip(b"\0")
        return self._names.get(plugin_id) or (spelled.decode() if spelled.isalpha() else f"gres-{plugin_id}")
