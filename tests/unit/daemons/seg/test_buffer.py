import pytest

from gdbext.base.problems import Problems
from gdbext.daemons.seg import buffer
from gdbext.daemons.seg.state import State
from tests.support.fakes import integer, pointer, struct
from tests.unit.heap.fake_heap import FakeHeap

STATE = struct("state", buffer=pointer(), buffer_length=integer(8))


@pytest.mark.parametrize(("length", "codes"), [(4096, []), (8192, ["buffer-exceeds-block"])])
def test_the_length_is_held_against_the_block(monkeypatch, length, codes):
    process, problems = FakeHeap(monkeypatch), Problems()
    address = process.new(STATE, buffer=process.malloc(integer(4096)), buffer_length=length)
    heap = process.analysed()
    state = State("lsf", heap.target.record(STATE, address), "/log", "callback", True)
    assert buffer.check_block(heap, state, problems).size == 4104
    assert [finding.code for finding in problems.findings] == codes
