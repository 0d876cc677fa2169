"""How often sentry captures, and how much it keeps."""

import os

import pytest

from gdbext.linux.whole_files import Unfinished
from gdbext.sentry.signs import Sign
from gdbext.sentry.store import Store
from gdbext.sentry.suspicion import RateLimit, Suspicions

MB = 1 << 20


def captures_in(seconds, sign_at):
    """The times of the captures, if each finds nothing wrong."""
    suspicions, times = Suspicions(), []
    for now in range(0, seconds, 2):
        suspicions.update([(sign_at(now), now)])
        if suspicions.is_due():
            times.append(now)
            suspicions.looked_into(suspicions.lasting(), now)
    return times


def test_a_harmless_sign_is_looked_into_ever_more_seldom():
    assert captures_in(86400, lambda now: Sign("spinning", "worker", "")) == [8, 72, 584, 4680, 37448]


@pytest.mark.parametrize(("kind", "times"), [("blocked", [8, 108, 208]), ("spinning", [8])])
def test_a_wait_that_comes_back_is_heeded_again_and_a_long_cycle_is_not(kind, times):
    assert captures_in(300, lambda now: Sign(kind, "x" if now % 100 < 30 else str(now), "")) == times


def test_a_queue_that_moves_is_no_suspicion_and_one_that_only_grows_is():
    assert not captures_in(600, lambda now: Sign("backlog", "port 1", "", level=10 - now % 6))
    assert captures_in(20, lambda now: Sign("backlog", "port 1", "", level=now)) == [8]


@pytest.mark.parametrize(("pause", "first"), [(0.001, [0, 1, 2, 600, 1200]), (3, [0, 300, 600, 900, 1200])])
def test_captures_are_limited_in_number_and_in_their_share_of_the_time(pause, first):
    limit, times = RateLimit(6), []
    for now in range(36000):
        if limit.allows(now):
            times.append(now)
            limit.spend(now, pause)
    assert times[:5] == first and len(times) <= 3 + 60


def keep(store, signature, program="daemon", core_bytes=3 * MB, may_repeat=True):
    record = {"target": {"program": program}, "summary": {"incident": {}}, "padding": "x" * 100_000}
    with Unfinished(store.folder) as core:
        core.file.write(b"x" * core_bytes)
        return store.keep(record, "text", signature, core, may_repeat)


def test_repeats_go_first_then_the_oldest_core_and_nobody_elses_file(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    store = Store(str(tmp_path), 10 * MB, 0)
    first = keep(store, "a")
    repeats = [keep(store, "a") for _ in range(12)]
    assert all(each.is_repeat and each.core_path == first.core_path for each in repeats)
    second, third = keep(store, "b"), keep(store, "c")
    assert all(os.path.exists(each.core_path) for each in (first, second, third))
    assert not os.path.exists(repeats[0].record_path) and os.path.exists(repeats[-1].record_path)
    fourth = keep(store, "d")
    assert [os.path.exists(each.core_path) for each in (first, second, third, fourth)] == [
        False,
        True,
        True,
        True,
    ]
    assert os.path.exists(first.record_path) and (tmp_path / "notes.txt").exists()
    assert sum(each.stat().st_blocks * 512 for each in tmp_path.iterdir()) <= 10 * MB


def test_incidents_of_unknown_cause_each_keep_their_core(tmp_path):
    store = Store(str(tmp_path), 10 * MB, 0)
    first, second = (keep(store, "not-triaged", may_repeat=False) for _ in range(2))
    assert first.core_path != second.core_path and len(list(tmp_path.glob("*.core"))) == 2


def test_a_repeat_whose_report_displaces_the_earlier_core_keeps_its_own(tmp_path):
    first = keep(Store(str(tmp_path), 10 * MB, 0), "a")
    used = sum(each.stat().st_blocks * 512 for each in tmp_path.iterdir())
    repeat = keep(Store(str(tmp_path), used + 1000, 0), "a", core_bytes=MB)
    assert not os.path.exists(first.core_path) and os.path.exists(repeat.core_path)


def test_a_core_that_cannot_fit_costs_no_other(tmp_path):
    store = Store(str(tmp_path), 10 * MB, 0)
    first, huge = keep(store, "a"), keep(store, "b", core_bytes=11 * MB)
    assert os.path.exists(first.core_path) and os.path.exists(huge.record_path) and huge.core_path is None
    assert "limit" in store.why_no_room(11 * MB) and not store.why_no_room(MB)
    assert "reserve" in Store(str(tmp_path), 10 * MB, 1 << 60).why_no_room(MB, may_evict=True)
    assert os.path.exists(first.core_path)


def test_a_daemons_name_cannot_choose_the_path(tmp_path):
    kept = keep(Store(str(tmp_path / "kept"), 10 * MB, 0), "x" * 500, program="../../ $(a)\n")
    assert (
        os.path.dirname(kept.record_path) == str(tmp_path / "kept")
        and len(os.listdir(tmp_path / "kept")) == 3
    )
