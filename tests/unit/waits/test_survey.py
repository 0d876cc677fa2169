from gdbext.daemons.registry import stacks_of
from gdbext.triage.hang.verdicts import judge
from gdbext.waits import calls
from gdbext.waits.held_locks import HeldLock
from gdbext.waits.hints import WaitHints
from gdbext.waits.survey import Survey
from tests.support.fake_debugger import FakeDebugger, FakeFrame, FakeThread
from tests.support.fakes import FakeProcess, integer, pointer, struct

MUTEX = struct(
    "pthread_mutex_t", word=integer(), count=integer(), owner=integer(), **dict.fromkeys("abc", pointer())
)
FUTEX, POLL, RESTARTS = 202, 7, -512 % (1 << 64)
PRIVATE_WAIT, SHARED_WAIT = 128, 0


def surveyed(process, *threads):
    target = process.target(FakeDebugger(*threads, code=process.code))
    return Survey(target, stacks_of(target), WaitHints()).threads


def asleep(tid, caller, function, number, **arguments):
    inside = FakeFrame(function, 0x10, orig_rax=number, rax=RESTARTS, **arguments)
    return FakeThread(tid, inside, FakeFrame("work", caller + 1))


def contended(word, operation=PRIVATE_WAIT):
    process = FakeProcess()
    lock, work = process.define("table_lock", MUTEX), process.function("work", "call 0x10", "ret")
    process.set(MUTEX, lock, word=word, owner=1 if word else 0)
    waiter = asleep(2, work, "pthread_mutex_lock", FUTEX, rdi=lock, rsi=operation, rdx=2)
    return surveyed(process, asleep(1, work, "poll", POLL), waiter)


def test_a_waiter_leads_to_the_owner_of_its_mutex():
    threads = contended(word=2)
    assert (threads[2].wait.kind, threads[2].lock.name, threads[2].blockers) == (
        calls.MUTEX,
        "table_lock",
        [1],
    )
    assert (threads[1].wait.call, threads[1].holds) == ("poll", [HeldLock("table_lock")])


def test_a_waiter_whose_mutex_has_been_let_go_has_yet_to_take_it_and_one_look_blames_nobody():
    threads = contended(word=0)
    assert (threads[2].wait.kind, threads[2].blockers, threads[1].holds) == (calls.MUTEX, [], [])
    verdict = judge(threads, None, None)
    assert not verdict.causes
    assert not verdict.accounts[2].is_sound


def test_a_waiter_whose_shared_mutex_has_been_let_go_is_about_to_run():
    threads = contended(word=0, operation=SHARED_WAIT)
    assert (threads[2].wait.kind, threads[1].holds) == (calls.RUNNING, [])


def walking(is_circular):
    process, node = FakeProcess(), struct("struct node", next=pointer())
    last = process.new(node)
    first = process.new(node, next=last)
    process.set(node, last, next=first * is_circular)
    walk = process.function("walk", "mov (%rax),%rax", "test %rax,%rax", "jne @0", "ret")
    return surveyed(process, FakeThread(1, FakeFrame("walk", walk + 1, rax=first)))[1]


def test_only_a_chain_that_loops_is_endless():
    assert "every 2 links" in walking(is_circular=True).endless_loop.evidence
    assert walking(is_circular=False).endless_loop is None
