import pytest

from gdbext.base.problems import Problems
from gdbext.daemons.condor import counts
from tests.support.fake_debugger import FakeDebugger, FakeFrame, FakeThread
from tests.support.fakes import FakeProcess


@pytest.mark.parametrize(
    ("objects", "function", "findings", "gaps"),
    [
        (10, "select", [], []),
        (12, "select", ["count-mismatch"], []),
        (12, "CommitTransaction", [], ["mid-update"]),
    ],
)
def test_the_counter_is_held_against_the_heap_outside_a_transaction(objects, function, findings, gaps):
    target, problems = FakeProcess().target(FakeDebugger(FakeThread(1, FakeFrame(function, 0)))), Problems()
    target.modules.executable.file = "present"
    counts.cross_check(target, counts.Counts(10, objects, 2), problems)
    assert ([each.code for each in problems.findings], [each.code for each in problems.gaps]) == (
        findings,
        gaps,
    )
