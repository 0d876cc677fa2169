import pytest

from gdbext.base.problems import Damaged
from gdbext.daemons.slurm.common import bitmaps, lists
from gdbext.daemons.slurm.common.process import SlurmProcess
from tests.support.fakes import FakeProcess, integer, pointer, struct

NODE = struct("struct node", data=pointer(), next=pointer())
LIST = struct(
    "struct xlist", magic=integer(), head=pointer(NODE), tail=pointer(), count=integer(), mutex=integer()
)


@pytest.fixture
def process():
    """A daemon that is no controller, with a list of two."""
    process = FakeProcess(LIST, program="slurmd")
    process.last = process.new(NODE, data=22)
    process.first = process.new(NODE, data=11, next=process.last)
    process.list = process.new(LIST, magic=lists.MAGIC, head=process.first, tail=process.last + 8, count=2)
    return process


def items(process):
    return SlurmProcess(process.target()).lists.items(process.list)


def test_any_daemon_has_its_lists_read(process):
    assert list(items(process)) == [11, 22]


def test_the_elements_before_a_loop_are_kept(process):
    process.set(NODE, process.last, next=process.first)
    found = []
    with pytest.raises(Damaged) as damage:
        found.extend(items(process))
    assert (found, damage.value.code) == ([11, 22], "list-cycle")


def test_a_wrong_count_is_damage_unless_the_list_is_locked(process):
    process.set(LIST, process.list, count=3)
    with pytest.raises(Damaged, match="claims 3 elements but has 2"):
        list(items(process))
    process.set(LIST, process.list, mutex=1)
    assert list(items(process)) == [11, 22]


def test_bits_past_the_end_of_a_bitmap_do_not_count(process):
    type_ = struct("bitmap", magic=integer(8), size=integer(8), bits=integer(8))
    address = process.new(type_, magic=bitmaps.MAGICS[0], size=5, bits=0b1111_0111)
    assert str(bitmaps.Bitmaps(process.memory, 8).read(address)) == "0-2,4"
