import os

import pytest

from gdbext.linux import sleeps
from gdbext.linux.open_files import PipeEnd
from gdbext.linux.process_facts import Child
from gdbext.linux.sleeps import Sleep
from gdbext.report import Report
from gdbext.triage.hang.analysis import Hang, Threads
from gdbext.triage.hang.verdicts import judge
from gdbext.views.hang import causes
from gdbext.waits import calls
from gdbext.waits.calls import Wait
from tests.unit.triage.hang.threads import RUNS, by_tid, facts, mutex, pipe, thread, waiter, watched

READS = Wait(calls.READ, "read", number=3, sleep=Sleep("read", sleeps.READ, reads=[3], number=3))


def summed(verdict):
    return [
        (cause.code, cause.severity, [each.tid for each in cause.threads], set(cause.waiting))
        for cause in verdict.causes
    ]


def deadlocked():
    first, second = mutex("first", 1), mutex("second", 2)
    return by_tid(waiter(1, second), waiter(2, first), waiter(3, first), thread(4))


@pytest.mark.parametrize("progress", [None, watched()])
def test_idle_threads_are_no_cause(progress):
    assert judge(by_tid(thread(1), thread(2, READS)), progress, facts())[:4] == ([], [], set(), set())


def test_a_cycle_is_blamed_and_not_those_behind_it():
    verdict = judge(deadlocked(), None, None)
    assert summed(verdict) == [("deadlock", "error", [1, 2], {3})]
    assert (verdict.blocked, verdict.culprits) == ({1, 2, 3}, {1, 2})


def test_threads_that_got_their_locks_while_watched_are_no_deadlock():
    assert not judge(deadlocked(), watched(), facts()).causes


def test_a_lock_whose_owner_has_ended():
    lock = mutex("table", 9, is_alive=False)
    verdict = judge(by_tid(waiter(1, lock), waiter(2, lock)), None, None)
    assert summed(verdict) == [("lock-owner-gone", "error", [], {1, 2})]


def test_one_look_at_a_running_holder_is_a_doubt_and_watching_settles_it():
    threads = by_tid(thread(1, RUNS), waiter(2, mutex("table", 1)))
    verdict = judge(threads, None, None)
    assert not verdict.is_stuck
    assert [(doubt.threads[0].tid, doubt.waiting) for doubt in verdict.doubts] == [(1, {2})]
    assert summed(judge(threads, watched(stuck=[2], spinning=[1]), None)) == [("spinning", "error", [1], {2})]


def test_a_stalled_request_is_only_a_symptom_behind_a_proven_cause():
    serving = thread(5)
    serving.duty = "serving an RPC"
    assert summed(judge(by_tid(serving), watched(stuck=[5]), None)) == [("stalled", "warning", [5], set())]
    verdict = judge({**deadlocked(), 5: serving}, watched(stuck=[1, 2, 3, 5]), None)
    assert [cause.code for cause in verdict.causes] == ["deadlock"]
    assert 5 in verdict.blocked


@pytest.mark.parametrize(
    "state, own_end, codes",
    [
        ("S", True, []),
        ("T", False, ["child-stopped"]),
        ("Z", False, ["dead-child"]),
        ("Z", True, ["waits-for-dead-child", "dead-child"]),
    ],
)
def test_a_pipe_is_followed_to_the_child_at_its_other_end(state, own_end, codes):
    files = [pipe(3, 77, os.O_RDONLY), *[pipe(4, 77, os.O_WRONLY)] * own_end]
    known = facts([Child(8, "helper", state)], files, [PipeEnd(77, 8, "helper", True)] * (state != "Z"))
    assert [cause.code for cause in judge(by_tid(thread(1, READS)), None, known).causes] == codes


def test_a_deadlock_in_words():
    report = Report("hang-explain")
    causes.show(Hang(Threads([], {}, None), judge(deadlocked(), None, None), None, [], {}, False), report)
    (finding,) = report.problems.findings
    assert finding.message == (
        "deadlock: thread 1 in work1 (daemon.c:10) waits for second, which thread 2 holds; "
        "thread 2 in work2 (daemon.c:10) waits for first, which thread 1 holds; 1 more thread waits as a result"
    )
    assert finding.details == {"tids": [1, 2], "locks": ["second", "first"], "waiting": 1, "inferred": False}
