"""A thread that is caught inside malloc, free or realloc gives no false leak and no false damage."""

import json
import os

import pytest

from tests.support.cases import case
from tests.support.samples import built

VISITS = int(
    os.environ.get("MALLOC_VISITS", 1)
)  # how often each instruction is tried, of the times that it runs
STEP = """
import collections, gc, json
from gdbext.base.problems import Problems
from gdbext.daemons.registry import heap_of
from gdbext.gdbapi import session
from gdbext.heap.queries import leaks
seen, visits, steps = collections.defaultdict(list), collections.Counter(), 0
gdb.execute("set scheduler-locking on")
while gdb.selected_frame().name() != "steps_end":
    gdb.execute("stepi", to_string=True)
    pc = gdb.selected_frame().pc()
    visits[pc] += 1
    if gdb.solib_name(pc) and visits[pc] <= %d:
        steps += 1
        problems = Problems()
        with problems.attempt():
            leaks.scan(heap_of(session.SESSION.target()), problems)
        gc.collect()
        for each in problems.findings + problems.gaps:
            seen[each.code].append([hex(pc), each.message])
print("steps", json.dumps([steps, seen]))
"""


@pytest.mark.parametrize("arena", ["main-arena", "thread-arena"])
def test_at_every_instruction(system_gdbext, tmp_path, arena):
    (tmp_path / "step.py").write_text(STEP % VISITS)
    script = ("break steps_begin", f"run {arena}", f"source {tmp_path / 'step.py'}")
    done = system_gdbext.batch(*script, target=[built("cases/gcc-plain/churn")], timeout=900)
    assert "steps [" in done.stdout, done.stderr
    steps, seen = json.loads(done.stdout.rpartition("steps ")[2])
    # A process that stays stopped cannot be looked at again, so the report says what is uncertain.
    uncertain = seen.pop("heap-busy", [])
    assert (steps > 800, seen) == (True, {})
    assert len(uncertain) < steps / 4


@pytest.mark.parametrize(("mode", "lost"), [("fill-and-empty", 0), ("lose-and-churn", 3)])
def test_a_process_that_fills_and_empties_its_heap(system_gdbext, mode, lost):
    with case("churn", mode) as sample:
        results = [system_gdbext("leak-scan", "-p", sample.pid) for _ in range(10)]
    assert [result.summary["leaked_blocks"] for result in results] == [lost] * 10
    assert [result.unchecked for result in results].count([]) >= 9
