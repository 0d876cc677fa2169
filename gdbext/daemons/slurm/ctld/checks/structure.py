"""Rules about pointers, lists and hash chains."""

import collections
from typing import AbstractSet, Dict, Iterator, List, Set, Tuple

from gdbext.base.errors import Unreadable
from gdbext.base.problems import Details, Problems
from gdbext.cdata.records import Record
from gdbext.cdata.types import Type
from gdbext.daemons.slurm.common import bitmaps, states
from gdbext.daemons.slurm.common.constants import MOST_NODES
from gdbext.daemons.slurm.ctld.checks.records import Records
from gdbext.daemons.slurm.ctld.checks.rule import RESTART_SOON, Breach, breach, error

_GRES_LISTS = ("gres_list", "gres_list_req", "gres_list_alloc", "gres_list_req_accum")
# Named one by one: records also hold borrowed pointers of the same types.
_OWNED = {
    *("details", "job_resrcs", "array_recs", "step_list", "license_list", "part_ptr_list", *_GRES_LISTS),
    *("name", "partition", "account", "nodes", "comment", "state_desc", "reason"),
    *(
        "node_bitmap",
        "node_bitmap_cg",
        "step_node_bitmap",
        "core_bitmap_job",
        "core_bitmap",
        "core_bitmap_used",
    ),
    *("cpus", "cpus_used", "memory_allocated", "memory_used", "sock_core_rep_count"),
    *("gres_bit_alloc", "gres_bit_step_alloc", "gres_cnt_step_alloc", "gres_cnt_node_alloc"),
}
_SHORT_CHAIN = 16
_MOST_BUCKETS = 64 * MOST_NODES


class _Owners:
    """Visits the pointers that records own. It keeps a bit for each, and the owners only of the `suspects`."""

    def __init__(self, records: Records, suspects: AbstractSet[int] = frozenset()) -> None:
        self._controller, self._suspects = records.controller, suspects
        self._bits: Dict[int, int] = collections.defaultdict(int)  # by page
        self.met_twice: Set[int] = set()
        self._seen: Dict[int, Tuple[str, str]] = {}
        self._fields: Dict[Type, List[Tuple[str, int, str]]] = {}

    def _owned_fields(self, type_: Type) -> List[Tuple[str, int, str]]:
        if type_ not in self._fields:
            pointers = (f for f in type_.fields if f.name in _OWNED and f.type.kind == "pointer")
            self._fields[type_] = [(f.name, f.offset, _kind(f.type.target)) for f in pointers]
        return self._fields[type_]

    def visit(self, record: Record, owner: str, details: Details) -> Iterator[Breach]:
        data, word = record.data, record.memory.arch.word
        for field, offset, kind in self._owned_fields(record.type):
            address = int.from_bytes(data[offset : offset + word], "little")
            if not address:
                continue
            page, bit = address >> 12, 1 << (address >> 3 & 511)
            if self._bits[page] & bit:
                self.met_twice.add(address)
            self._bits[page] |= bit
            if address in self._seen:
                other, other_field = self._seen[address]
                problem = f"is also {other_field} of {other}, so it will be freed twice"
            else:
                if address in self._suspects:
                    self._seen[address] = (owner, field)
                problem = self._problem(address, kind)
            if problem:
                yield breach(f"{field} of {owner} ({address:#x}) {problem}", address=hex(address), **details)

    def _problem(self, address: int, kind: str) -> str:
        controller = self._controller
        try:
            if kind == "bitmap":
                is_live = controller.bitmaps.is_live(address)
            elif kind == "list" and controller.has_list_pools:
                is_live = address not in controller.free_list_slots
            else:
                is_live = controller.xmalloc.size(address) is not None
        except Unreadable as failure:
            if failure.code != Unreadable.code:
                raise
            return "points at no memory"
        return "" if is_live else "points at freed memory"


def _kind(target: Type) -> str:
    return "bitmap" if target.name == "bitstr_t" else "list" if target.has("fDel") else "block"


@error("pointer-not-owned", RESTART_SOON)
def owned_pointers(records: Records) -> Iterator[Breach]:
    """Each owned pointer is live, and has one owner."""
    trial, damage = _Owners(records), Problems()
    is_faulty = sum(1 for _ in _visit_all(records, trial, damage))
    if is_faulty or trial.met_twice or damage.findings or damage.gaps:
        yield from _visit_all(records, _Owners(records, trial.met_twice), records.problems)


def _visit_all(records: Records, owners: _Owners, problems: Problems) -> Iterator[Breach]:
    for node in records.nodes:
        with node.reading(problems):
            yield from owners.visit(node.record, f"node {node.name}", {"node": node.name})
            for gres in records.gres.of_node(node.record):
                yield from owners.visit(gres.state, f"node {node.name}'s {gres.name}", {"node": node.name})
    for job in records.jobs:
        name, details = f"job {job.id}", {"job_id": job.id}
        with job.reading(problems):
            breaches = list(owners.visit(job.record, name, details))
            yield from breaches
            if breaches:
                continue
            if job.resources:
                yield from owners.visit(job.resources, f"{name}'s resources", details)
            for gres in records.gres.of_job(job.record):
                yield from owners.visit(gres.state, f"{name}'s {gres.name}", details)
            for step in job.steps():
                yield from owners.visit(step.record, f"step {step.id}", details)


@error("job-partition-freed", RESTART_SOON, adds_up=True)
def partitions(records: Records) -> Iterator[Breach]:
    """The partition of a waiting or active job is in part_list."""
    known = {0, *records.controller.lists.items(records.controller.variable("part_list").number())}
    for job in records.jobs:
        address = job.record.number("part_ptr")
        if address not in known and job.base_state <= states.SUSPENDED:
            yield breach(
                f"part_ptr of job {job.id} ({address:#x}) is no partition",
                job_id=job.id,
                address=hex(address),
            )


@error("job-id-duplicate", RESTART_SOON)
def unique_ids(records: Records) -> Iterator[Breach]:
    """Job ids are unique."""
    for job_id, count in collections.Counter(job.id for job in records.jobs).items():
        if count > 1:
            yield breach(f"{count} records in job_list have the id {job_id}", job_id=job_id)


@error("job-hash", "Requests for these jobs fail or hang. Keep a core for Slurm's developers, then restart.")
def job_hash(records: Records) -> Iterator[Breach]:
    """Each job is on its hash chain, and the chains end."""
    controller = records.controller
    size = controller.variable("hash_table_size").number()
    if not size and not records.jobs:  # a starting controller makes the list first
        return
    if not 0 < size <= _MOST_BUCKETS:
        yield breach(f"hash_table_size is {size:,}")
        return
    heads = controller.variable("job_hash").numbers("", size) or [0] * size
    link = controller.target.type("struct job_record").field("job_next").offset
    chains: Dict[int, Set[int]] = {}
    for job in records.jobs:
        bucket = job.id % size
        with records.reading(job):
            chain = chains.get(bucket)
            if chain is None:
                chain = chains[bucket] = set()
                address = heads[bucket]
                while address and address not in chain:
                    chain.add(address)
                    address = controller.memory.word(address + link)
                if address:
                    yield breach(f"the hash chain of job {job.id} loops at {address:#x}", job_id=job.id)
                elif len(chain) <= _SHORT_CHAIN:  # walking it again costs less than keeping them all
                    del chains[bucket]
            if job.record.address not in chain:
                yield breach(f"job {job.id} is not on its chain of job_hash", job_id=job.id)


@error("node-index", RESTART_SOON)
def node_indices(records: Records) -> Iterator[Breach]:
    """Nodes know their slot, and active jobs' bitmaps fit the node table."""
    existing = bitmaps.from_indices(node.index for node in records.nodes)
    for node in records.nodes:
        claimed = node.record.number("index", node.index)
        if claimed != node.index:
            yield breach(f"node {node.name} is in slot {node.index} but has index {claimed}", node=node.name)
    for job in records.active:
        with records.reading(job):
            bitmap, slots = (
                records.controller.bitmaps.read(job.record.number("node_bitmap")),
                len(records.nodes.slots),
            )
            if bitmap and bitmap.size != slots:
                yield breach(
                    f"job {job.id} has a bitmap of {bitmap.size:,} nodes for a table of {slots:,}",
                    job_id=job.id,
                )
            elif bitmap and bitmap.bits & ~existing:
                holes = bitmaps.ranges(bitmap.bits & ~existing)
                yield breach(f"job {job.id} runs on empty slots {holes} of the node table", job_id=job.id)


RULES = (owned_pointers, partitions, unique_ids, job_hash, node_indices)
