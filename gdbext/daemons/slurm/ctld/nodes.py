"""The node table and the partitions."""

from typing import ContextManager, Dict, Iterable, Iterator, List, Optional, Sequence

from gdbext.base.problems import Damaged, Problems
from gdbext.cdata.records import Record
from gdbext.daemons.slurm.common import bitmaps, hostlist, states
from gdbext.daemons.slurm.common.constants import MOST_NODES
from gdbext.daemons.slurm.ctld import not_found
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.target.target import Target


class Node:
    def __init__(self, controller: Controller, index: int, record: Record) -> None:
        self.index = index
        self.record = record
        self.name = record.text("name", 256)
        self.state, self.flags = states.node_state(record.number("node_state"), controller.series)
        configured = record.follow("config_ptr") if controller.schedules_by_configuration else None
        self._hardware = configured or record

    def reading(self, problems: Problems) -> ContextManager[None]:
        """Damage within it is reported as this node's, and ends only the block."""
        return problems.surviving(f"node {self.name}", node=self.name)

    @property
    def cpus(self) -> int:
        return self._hardware.number("cpus_efctv|cpus")

    @property
    def memory_mb(self) -> int:
        return self._hardware.number("real_memory")

    @property
    def cores(self) -> int:
        record = self._hardware
        if record.has("tot_cores"):
            return record.number("tot_cores")
        return record.number("tot_sockets|sockets") * record.number("cores")

    def cpus_in(self, cores: int) -> int:
        """The CPUs that Slurm charges for that many cores."""
        threads = self._hardware.number("threads") if self.cores < self._hardware.number("cpus") else 1
        return min(cores * threads, self.cpus)


class NodeTable:
    def __init__(self, controller: Controller, problems: Problems) -> None:
        self._controller = controller
        self.slots: List[Optional[Node]] = []  # None for a hole, or a record that cannot be read
        self._hostlists: Dict[int, str] = {}
        with problems.surviving("node_record_table_ptr"):
            for index, record in enumerate(self._records(problems)):
                self.slots.append(None)
                with problems.surviving(f"node slot {index}"):
                    if record and record.number("name"):
                        node = Node(controller, index, record)
                        self.slots[index] = node if node.name else None

    def _records(self, problems: Problems) -> Iterable[Optional[Record]]:
        table = self._controller.variable("node_record_table_ptr")
        if not table.number():
            return []
        claimed = self._controller.variable("node_record_count")
        count, room = claimed.number(), self._controller.xmalloc.size(table.number())
        fitting = min(room // max(table.type.target.size, 1), MOST_NODES) if room else MOST_NODES
        if not 0 <= count <= fitting:
            message = f"it is {count:,}, but the node table has room for {fitting:,} at most"
            problems.record(Damaged("absurd-count", claimed.address, message), "node_record_count")
            count = fitting if room else 0
        elements = table.elements("", count)
        # From 22.05 it is an array of pointers, with holes.
        return [element.follow() for element in elements] if table.type.target.kind == "pointer" else elements

    def __iter__(self) -> Iterator[Node]:
        return filter(None, self.slots)

    def at(self, index: int) -> Optional[Node]:
        return self.slots[index] if index < len(self.slots) else None

    def name(self, index: int) -> str:
        node = self.at(index)
        return node.name if node else f"?{index}"

    def hostlist(self, bits: int) -> str:
        if bits not in self._hostlists:
            self._hostlists[bits] = hostlist.compress(map(self.name, bitmaps.indices(bits)))
        return self._hostlists[bits]

    def bits_of(self, hostlists: Sequence[str], problems: Problems) -> int:
        """The nodes that the user gave."""
        known = {node.name: node.index for node in self}
        wanted = hostlist.expand(",".join(hostlists))
        unknown = [name for name in wanted if name not in known]
        not_found.report(
            "node", unknown, len(unknown) == len(wanted), known, "`slurm-nodes` lists its nodes.", problems
        )
        return bitmaps.from_indices(known[name] for name in wanted if name in known)


def _of_core(target: Target) -> Optional[NodeTable]:
    problems = Problems()
    found = NodeTable(target.derived(Controller), problems)
    return None if problems.findings or problems.gaps else found


def table(controller: Controller, problems: Problems) -> NodeTable:
    """A sound one of a core is read once."""
    return (controller.target.core and controller.target.derived(_of_core)) or NodeTable(controller, problems)


def partitions(controller: Controller, problems: Problems) -> Dict[str, int]:
    """The nodes of each partition, as bits."""
    found = {}
    type_ = controller.partition_type
    with problems.surviving("part_list"):
        for address in controller.lists.items(controller.variable("part_list").number()):
            with problems.surviving(f"the partition at {address:#x}"):
                record = controller.target.record(type_, address)
                found[record.text("name")] = controller.bitmaps.bits(record.number("node_bitmap"))
    return found
