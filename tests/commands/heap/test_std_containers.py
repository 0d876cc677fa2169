"""Owner paths through libstdc++, with debug info and without, and through a union."""

import pytest

from tests.support.samples import Sample


@pytest.fixture(scope="module", params=["64", "exported", "exported-32", "exported-old"])
def objects(request):
    with Sample(f"heap/{request.param}/objects", "spool") as sample:
        sample.has_types = request.param == "64"
        yield sample


def test_a_map_s_key_is_named(system_gdbext, objects):
    why = system_gdbext("heap-why", objects.truth["spooled"], "-p", objects.pid).summary
    keys = system_gdbext("heap-owners", "-p", objects.pid).tables["keys"]
    outer, inner = ("", "") if objects.has_types else ("(map)", "(unordered_map)")
    assert why["path"].startswith(f'spool{outer}["a user with a long name"].second{inner}["large"].second')
    assert [row["key"] for row in keys if row["bytes"] > 1000000] == ["a user with a long name", "large"]
    assert keys[0]["path"] == f'spool{outer}["a user with a long name"]'


def test_containers_have_their_words_without_debug_info(system_gdbext, objects):
    blocks = {
        row["path"]: row["blocks"] for row in system_gdbext("heap-owners", "-p", objects.pid).tables["owners"]
    }
    if objects.has_types:
        assert not [path for path in blocks if path.startswith(("spool(", "tasks("))]
        return
    expected = {"tasks(vector)": 126, "accounts(map)[*]": 100, "running(unordered_map)[*]": 151}
    assert {path: blocks.get(path) for path in expected} == expected
    assert blocks["spool(map)[*].second(unordered_map)[*].second(string)"] >= 40
    assert not [path for path in blocks if path.startswith("_Z") or "abi:" in path]


@pytest.mark.parametrize("build", ["64", "exported", "exported-32"])
def test_the_spare_bytes_of_a_string_own_nothing(system_gdbext, build):
    with Sample(f"heap/{build}/objects", "stale") as sample:
        rows = system_gdbext("heap-owners", "-p", sample.pid).tables["owners"]
    expected = {"tasks": 126, "label": None, "labels": 3, "labelled": 2}
    blocks = {row["path"]: row["blocks"] for row in rows}
    assert {path: blocks.get(path) for path in expected} == expected


def test_a_union_s_member_is_named_only_on_evidence(system_gdbext):
    with Sample("heap/64/objects", "spool") as sample:
        rows = system_gdbext("heap-owners", "-p", sample.pid).tables["owners"]
    names = {
        row["path"]: row["name"] for row in rows if row["path"].startswith("replies") and row["own_blocks"]
    }
    assert set(names) == {"replies[*].body.text", "replies[*].body.large", "replies[*].body"}
    assert names["replies[*].body.large"].endswith("Large") and names["replies[*].body"].startswith("data in")


def test_the_heaviest_key_of_a_very_large_map_is_named(system_gdbext):
    with Sample("heap/64/objects", "spool", "crowd=600000") as sample:
        keys = system_gdbext("heap-owners", "-p", sample.pid).tables["keys"]
    assert keys[0]["key"] == "a user with a long name"


@pytest.mark.parametrize(("switches", "paths"), [((), []), (("dangling",), ["expired[*].owner"])])
def test_a_list_s_head_and_a_vector_s_spare_capacity_do_not_dangle(system_gdbext, switches, paths):
    with Sample("heap/64/objects", "leftovers", *switches) as sample:
        rows = system_gdbext("heap-check", "-p", sample.pid).tables["pointers"]
    assert [row["path"] for row in rows] == paths
