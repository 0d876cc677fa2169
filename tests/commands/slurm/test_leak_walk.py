"""leak-walk node_usage and leak-walk gres, against the samples' own counts."""

import pytest

from tests.support.tools import LOADER

LAYOUTS = ["2.2.4", "14.03.5", "21.08.8", "24.11.5"]


def owners(result):
    return {row["owner"]: row["lists"] for row in result.tables["owners"]}


@pytest.mark.parametrize("release", LAYOUTS)
def test_orphans_are_counted_exactly(gdbext, controller, release):
    sample = controller(release, "leak", "copies=40", "copy_in_use")
    result = gdbext("leak-walk", "node_usage", "-p", sample.pid)
    assert result.summary["orphans"] == sample.truth["orphans"] == 600
    assert owners(result) == {"node table": 16, "select_node_usage": 0, "copies in use": 16, "nobody": 600}
    assert result.summary["discarded_copies"] == 40
    assert "each freed 1 list of 16" in result.finding("node-gres-lists-leaked")["message"]
    assert sample.state() in "SR"


@pytest.mark.parametrize("release", LAYOUTS)
def test_bytes_match_what_malloc_lost(system_gdbext, controller, core_of, release):
    sample = controller(release, "leak", "copies=500")
    result = system_gdbext("leak-walk", "node_usage", "-c", core_of(sample))
    assert result.summary["orphans"] == sample.truth["orphans"]
    assert result.summary["orphan_bytes"] == pytest.approx(sample.truth["bytes_lost"], rel=0.01)


@pytest.mark.parametrize("release", LAYOUTS)
def test_a_healthy_controller_is_clean(system_gdbext, controller, release):
    sample = controller(release, "copies=40", "copy_in_use")
    for what in ("node_usage", "gres"):
        result = system_gdbext("leak-walk", what, "-p", sample.pid)
        assert (result.status, result.summary["orphans"], result.findings) == ("clean", 0, [])


def test_the_array_is_shown_beside_the_node_table(system_gdbext, controller):
    rows = system_gdbext("leak-walk", "node_usage", "-p", controller("24.11.5").pid).tables["elements"]
    assert [row["node"] for row in rows] == [f"n{number}" for number in range(1, 17)]
    assert [row["memory_allocated_mb"] for row in rows[:3]] == [2000, 1000, 0]
    assert [row["sharing"] for row in rows[:3]] == ["one row", "one row", "available"]
    assert (rows[1]["gres_allocated"], rows[1]["gres"]) == ({"gpu": 2, "nic": 0}, {"gpu": 4, "nic": 2})


def test_an_expression_may_point_into_an_array(gdbext, controller):
    sample = controller("14.03.5")
    array = "select_node_usage"
    rows = gdbext("leak-walk", f"{array} + 1", "--count", 2, "-p", sample.pid).tables["elements"]
    assert [(row["node"], row["memory_allocated_mb"]) for row in rows] == [("n2", 1000), ("n3", 0)]


def test_a_freed_copy_names_the_destroyed_element(system_gdbext, controller):
    result = system_gdbext("leak-walk", "node_usage", "-p", controller("2.2.4", "leak", "copies=3").pid)
    assert result.summary["freed_copy"]["destroyed_index"] == 0
    assert "2.2.5" in result.findings[0]["advice"]


@pytest.mark.parametrize("release", LAYOUTS)
def test_lost_job_and_step_lists(system_gdbext, controller, release):
    sample = controller(release, "lost_job_lists=7", "lost_step_lists=3")
    result = system_gdbext("leak-walk", "gres", "-p", sample.pid)
    assert result.summary["orphans"] == 10
    assert result.finding("job-gres-lists-leaked")["lists"] == 7
    assert result.finding("step-gres-lists-leaked")["lists"] == 3


def test_an_unreadable_owner_proves_no_leak(system_gdbext, controller):
    result = system_gdbext("leak-walk", "gres", "-p", controller("21.08.8", "dangling").pid)
    assert result.codes == {"list-dangling"}
    assert "owners-unreadable" in result.unchecked_codes


def test_a_freed_list_that_a_node_still_has_keeps_the_count_from_being_clean(system_gdbext, controller):
    sample = controller("2.2.4", "freed_node_list")
    result = system_gdbext("leak-walk", "node_usage", "-p", sample.pid)
    (gap,) = result.unchecked
    assert gap["code"] == "lists-not-recognised" and sample.truth["freed_list"] in gap["message"]
    assert (result.summary["orphans"], owners(result)["node table"]) == (0, 16 - 1)


def test_the_frames_variable_comes_first(gdbext, controller):
    sample = controller("2.2.4", "leak", "copies=5")
    with gdbext.prompt("-p", sample.pid) as gdb:
        gdb(f"source {LOADER}")
        assert "no global; using select_node_usage: 16 x" in gdb("leak-walk node_usage")
        gdb("break _destroy_node_data")
        sample.send("copies 1")
        gdb("continue")
        gdb("delete")
        inside = gdb("leak-walk node_usage")
        assert "this frame's node_usage: 16 x" in inside
        assert "16 gres lists of its own" in inside
        assert "75 node gres lists have no owner" in inside
        assert "3 x" in gdb("leak-walk node_usage + 2 --count 3")
        assert "more than node_usage can hold" in gdb("leak-walk node_usage --count 17")
        assert "Give --count" in gdb("leak-walk node_usage + 2")
