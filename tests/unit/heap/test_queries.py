import pytest

from gdbext.base.errors import UsageError
from gdbext.base.problems import Problems
from gdbext.heap.queries import footprint, leaks, owners, why
from gdbext.heap.queries.walk import StructureWalk
from tests.support.fakes import integer, pointer, struct
from tests.unit.heap.fake_heap import FakeHeap

JOB = struct("struct job", next=pointer(lambda: JOB), **dict.fromkeys("abcdefgh", integer(8)))
USABLE = 72


@pytest.fixture
def process(monkeypatch):
    """Three jobs on a list."""
    process, process.jobs = FakeHeap(monkeypatch, JOB), [0]
    for _ in range(3):
        process.jobs.append(process.malloc(JOB, next=process.jobs[-1]))
    process.define("queue", pointer(JOB), process.jobs[-1])
    return process


def test_what_a_global_leads_to_is_no_leak(process):
    problems = Problems()
    scan = leaks.scan(process.analysed(), problems)
    assert (scan.is_leak_free, scan.totals.used_blocks, problems.findings) == (True, 3, [])


def test_a_lost_block_takes_with_it_what_it_holds(process):
    process.malloc(JOB, next=process.malloc(JOB))
    scan = leaks.scan(process.analysed(), Problems())
    assert (scan.blocks, scan.bytes, scan.leaks[0].direct_blocks) == (2, 2 * USABLE, 1)
    assert not leaks.scan(process.analysed(), Problems(), warn_from_bytes=1000).is_serious


def test_a_damaged_heap_is_never_free_of_leaks(process):
    process.put(process.jobs[2] - 8, 0x4141414141414141)
    problems = Problems()
    assert not leaks.scan(process.analysed(), problems).is_leak_free
    assert problems.findings[0].code == "heap-corrupt"


def test_blocks_are_charged_to_their_global(process):
    (owner,) = owners.find(process.analysed(), Problems()).chosen
    assert (owner.path, owner.blocks, owner.bytes) == ("queue", 3, 3 * USABLE)
    with pytest.raises(UsageError, match="Did you mean `queue`"):
        owners.find(process.analysed(), Problems(), "qeue")


def test_why_an_address_is_alive_lost_or_no_block(process):
    lost, heap = process.malloc(JOB), process.analysed()
    alive = why.explain(heap, process.jobs[2] + 8, Problems())
    assert (alive.is_lost, why.route_to(heap, alive.block).text) == (False, "queue->next")
    assert why.explain(heap, lost, Problems()).is_lost
    assert why.explain(heap, 0x1008, Problems()).no_block.why is why.Outside.UNMAPPED


def test_a_walk_counts_the_blocks_like_its_elements_that_have_no_owner(process):
    process.malloc(JOB, next=process.jobs[1])
    heap = process.analysed()
    walk = StructureWalk(heap, heap.target.variable("queue"), "queue", None, Problems())
    assert (list(walk.structure.addresses), walk.orphans.blocks) == (process.jobs[:0:-1], 1)


def test_usage_by_name(process):
    (group,) = footprint.usage(process.analysed()).groups
    assert (group.name, group.blocks, group.guess) == ("struct job", 3, False)
