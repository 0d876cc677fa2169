"""Leak, load or neither: the judgement of sizes over time."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gdbext.growth import census, trend
from gdbext.growth.census import Room
from tests.support.censuses import (
    BASE_BYTES,
    MB,
    history_of,
    hourly,
    made_up,
    notes,
    owners,
    report_on,
    warnings,
)

DAY = range(24)
QUEUE = [5000 + round(4000 * math.sin(hour / 2)) for hour in DAY]


@pytest.mark.parametrize(
    ("values", "since"),
    [
        ([1, 2, 3, 4], 0),
        ([hour * 10 + 500 * (hour % 3 == 1) for hour in DAY], 0),  # under spikes
        ([hour // 4 for hour in DAY], 0),  # in bursts
        ([max(0, hour - 20) for hour in range(40)], 20),  # it starts late
        ([1, 2, 3], None),
        ([5] * 24, None),
        ([100 * (hour > 11) for hour in DAY], None),
        ([100 * (hour > 11) + hour for hour in range(16)], None),  # one step on a slight slope
        ([round(1000 * (1 - 0.7**hour)) for hour in DAY], None),  # a warm-up
        ([hour % 6 for hour in DAY], None),
        ([min(hour, 12) for hour in DAY], None),  # it has stopped
    ],
)
def test_what_counts_as_steady(values, since):
    assert trend.steady_since(range(len(values)), values) == since


def test_a_leak_is_steady_across_a_long_break_in_the_watch():
    times = [0, 1, 2, 500, 501, 502]
    assert trend.steady_since(times, [7 * time for time in times]) == 0


def test_noise_is_almost_never_steady():
    chance = random.Random(1)
    series = ([chance.randrange(1000) for _ in DAY] for _ in range(1000))
    assert sum(trend.steady_since(DAY, values) is not None for values in series) <= 5


def test_a_leak_is_named_with_its_rate_and_the_time_left():
    report = report_on(hourly(leaked={"gres": [hour * MB for hour in DAY]}, room=Room(48 * MB, "cgroup")))
    assert warnings(report) == {("leak-growing", "gres"), ("memory-running-out", None)}
    assert (
        owners(report)["gres"].items() >= {"bytes_per_hour": MB, "state": "leaked", "trend": "steady"}.items()
    )
    assert (report.summary["remaining_seconds"], report.summary["room_limit"]) == (48 * 3600, "cgroup")


def test_free_chunks_are_filled_before_memory_runs_out():
    sizes = {"gres": [hour * MB for hour in DAY]}
    report = report_on(hourly(leaked=sizes, room=Room(100 * MB, "host"), free_bytes=900 * MB, rss_bytes=MB))
    assert report.summary["remaining_seconds"] == 1000 * 3600
    assert warnings(report) == {("leak-growing", "gres")}


@pytest.mark.parametrize("jobs", [QUEUE, [1000 * (hour + 1) for hour in DAY]], ids=["waves", "filling"])
def test_memory_that_follows_the_jobs_is_no_leak(jobs):
    report = report_on(
        hourly({"job_list": [3000 * count for count in jobs]}, jobs=jobs, room=Room(MB, "host"))
    )
    assert report.status == "clean"
    assert owners(report)["job_list"]["verdict"] in ("load", None)


def test_a_cache_that_grows_beside_a_changing_queue_is_found():
    held = {"job_list": [3000 * count for count in QUEUE], "cache": [hour * MB // 10 for hour in DAY]}
    report = report_on(hourly(held, jobs=QUEUE))
    assert warnings(report) == {("steady-growth", "cache")}
    assert report.summary["growth_bytes_per_hour"] == MB // 10


def test_one_growing_field_is_found_in_records_that_come_and_go():
    held = {
        "job_list": [9000 * count for count in QUEUE],
        "job_list->reason": [hour * 20_000 for hour in DAY],
    }
    assert warnings(report_on(hourly(held, jobs=QUEUE))) == {("steady-growth", "job_list->reason")}


@pytest.mark.parametrize(
    ("jobs", "verdict", "alarms"),
    [((100, 20_000), "load", False), ((100, 101), "retained", True), ((100, 50), "retained", True)],
)
def test_two_looks_weigh_growth_against_the_jobs(jobs, verdict, alarms):
    report = report_on(hourly({"table": [MB, 50 * MB]}, jobs=jobs))
    assert owners(report)["table"]["verdict"] == verdict
    assert warnings(report) == ({("retained-growth", "table")} if alarms else set())


@pytest.mark.parametrize(("held_by", "verdict"), [(census.THREAD, "busy"), (census.FREE_LIST, "spare")])
def test_a_reply_being_packed_and_a_free_list_raise_no_alarm(held_by, verdict):
    report = report_on(hourly({"buffer": [0, 50 * MB]}, jobs=(5, 5), held_by=held_by))
    assert (owners(report)["buffer"]["verdict"], warnings(report)) == (verdict, set())


def test_without_a_job_count_two_looks_prove_nothing_about_reachable_memory():
    report = report_on(hourly({"table": [MB, 50 * MB]}))
    assert (warnings(report), notes(report)) == (set(), {"retained-growth"})


def test_lost_blocks_that_only_changed_their_name_are_no_growth():
    assert not report_on(hourly(leaked={"old guess": [MB, 0], "new guess": [0, MB]})).problems.findings


def test_a_few_lost_blocks_that_come_and_go_are_a_note():
    report = report_on(hourly(leaked={"string": [0, 500, 100, 900, 300, 700]}))
    assert (report.status, notes(report)) == ("clean", {"small-loss"})


def test_nothing_is_called_leaked_when_memory_is_missing():
    report = report_on(hourly(leaked={"list": [hour * MB for hour in DAY]}, leaked_bytes=None))
    assert (owners(report)["list"]["state"], warnings(report)) == ("unknown", set())


@pytest.mark.parametrize(("free_share", "cause"), [(0, "not in the heap"), (1, "free chunks")])
def test_growth_outside_the_blocks_is_told_apart(free_share, cause):
    censuses = [
        made_up(hour, rss_bytes=BASE_BYTES + hour * 10 * MB, free_bytes=free_share * hour * 10 * MB)
        for hour in DAY
    ]
    report = report_on(censuses)
    assert warnings(report) == {("resident-growth", None)}
    assert cause in report.problems.findings[0].message


def test_a_group_that_becomes_large_enough_to_keep_did_not_grow_from_nothing():
    def look(hour):
        crowd = {f"global{number}": 5 * MB for number in range(200)}
        return made_up(hour, {**crowd, "borderline": 5 * MB + 1000 * (hour - 1)}, jobs=1).trimmed()

    assert owners(report_on([look(0), look(2)]))["borderline"]["bytes_change"] == 1000


PATHS = ["a", "a->b", "a->b->c", "a->d", "e", "e->f"]


@given(st.lists(st.lists(st.integers(0, 10 * MB), min_size=6, max_size=6), min_size=2, max_size=6))
def test_each_byte_of_growth_is_in_exactly_one_owner(samples):
    report = report_on([made_up(hour, dict(zip(PATHS, sizes))) for hour, sizes in enumerate(samples)])
    assert sum(row["bytes_change"] for row in owners(report).values()) == sum(samples[-1]) - sum(samples[0])


def test_a_long_watch_keeps_a_bounded_and_even_choice_of_samples():
    history = history_of(made_up(hour) for hour in range(5000))
    hours = [round((each.taken_at - history.censuses[0].taken_at) / 3600) for each in history.censuses]
    assert (history.samples, hours) == (5000, [*range(0, 5000, 16), 4999])


def test_a_restart_begins_a_new_trend():
    before = hourly(leaked={"gres": [hour * MB for hour in range(5)]})
    report = report_on(before + [made_up(hour, run="r2") for hour in range(5, 9)])
    assert (report.status, report.summary["samples"], notes(report)) == ("clean", 4, {"earlier-run"})


def test_memory_that_passes_to_another_owner_raises_no_alarm():
    assert not warnings(report_on(hourly({"hash": [50 * MB, 0], "list": [0, 50 * MB]}, jobs=(5, 5))))


@pytest.mark.parametrize(("hours_apart", "status"), [(0.01, "clean"), (1, "findings")])
def test_slight_growth_and_fragmentation_are_a_warm_up_at_first(hours_apart, status):
    report = report_on(
        made_up(n * hours_apart, {"dtv": n * 30_000}, rss_bytes=n * 20 * MB, free_bytes=n * 20 * MB)
        for n in range(6)
    )
    assert {"steady-growth", "resident-growth"} <= {finding.code for finding in report.problems.findings}
    assert (report.status, report.summary["remaining_seconds"] is None) == (status, status == "clean")


@pytest.mark.parametrize(("blocks", "verdict"), [(27, "retained"), (100, "load")])
def test_a_few_large_buffers_are_not_the_jobs_that_came_with_them(blocks, verdict):
    old, new = hourly({"tcparray": [100, 7 * MB]}, jobs=(0, 100))
    new.owners.groups[0] = new.owners.groups[0]._replace(blocks=blocks)
    assert owners(report_on([old, new]))["tcparray"]["verdict"] == verdict
