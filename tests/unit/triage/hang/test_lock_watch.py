"""A lock from look to look, where the looks fall on moments that a real run meets only now and then."""

from types import SimpleNamespace

import pytest

from gdbext.linux import sleeps
from gdbext.linux.process_facts import ThreadFacts
from gdbext.linux.sleeps import Sleep
from gdbext.waits.lock_watch import LockWatch
from tests.unit.triage.hang.threads import mutex, waiter

LOCK_AT, OWNER_AT = 0x100, 0x108
NAP, QUEUED = Sleep("sleep", sleeps.NAP), Sleep("futex", sleeps.FUTEX, address=LOCK_AT)
# The owner, and the sleeps of threads 1 and 2.
CRAWL, HANDOVER, FREE, COMPUTING = (1, NAP, QUEUED), (0, NAP, None), (0, NAP, NAP), (1, None, QUEUED)


def after(looks):
    watch = LockWatch(waiter(2, mutex("lock", 1)), [1, 2])
    for number, (owner, *asleep) in enumerate(looks):
        words = {LOCK_AT: 2 * bool(owner), OWNER_AT: owner}
        memory = SimpleNamespace(integer=lambda address, size, words=words: words[address])
        now = {
            tid: ThreadFacts(tid, tid, tid, "", "S" if sleep else "R", 0, 0, "", [], sleep)
            for tid, sleep in enumerate(asleep, 1)
        }
        watch.look(memory, now, {}, number / 10)
    return watch


@pytest.mark.parametrize(
    ("looks", "crawls"),
    [
        ([CRAWL, CRAWL, CRAWL, HANDOVER] * 4, True),
        ([CRAWL, CRAWL, CRAWL, FREE] * 4, False),
        ([COMPUTING] * 3, False),
    ],
)
def test_a_crawl_may_show_handovers_but_no_free_lock_or_busy_holder(looks, crawls):
    assert after(looks).may_crawl == crawls


def test_a_new_owner_s_wait_for_the_lock_is_not_what_it_does_with_it():
    assert after([CRAWL, (2, NAP, QUEUED)]).holders_sleep == NAP
