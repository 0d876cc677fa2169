"""What the five commands say about heaps whose contents are known."""

import re
import resource

import pytest

from tests.support.planted_leaks import LEAKS, by, planted, records_of
from tests.support.samples import Sample, gcore


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    with planted(*LEAKS, "buffer=2000", "requests=300") as sample:
        sample.core = gcore(sample.pid, tmp_path_factory.mktemp("leaky") / "core")
        sample.target = sample.program, sample.core
        yield sample


@pytest.fixture(scope="module")
def objects():
    with Sample("heap/64/objects", "lost=6") as sample:
        yield sample


def evaluated(gdbext, target, expressions):
    done = gdbext.batch(*(f"print/x (unsigned long)({each})" for each in expressions), target=target)
    values = re.findall(r"^\$\d+ = (0x\w+)$", done.stdout, re.MULTILINE)
    assert len(values) == len(expressions), (expressions, done.stderr)
    return values


def test_leaks_are_grouped_under_their_roots_and_named(gdbext, leaky):
    scan = gdbext("leak-scan", "-c", leaky.core)
    groups = by("name", scan.tables["groups"])
    assert {name: (group["direct_blocks"], group["blocks"]) for name, group in groups.items()} == {
        "struct session": (10, 30),
        "struct ring": (4, 12),
        "struct request": (1, 60),
        "string": (5, 5),
        "block of 131.1 kB to 163.8 kB": (2, 2),
    }
    session = groups["struct session"]
    assert session["guess"] and "reachable" in session["evidence"]
    assert by("name", session["holds"])["string in struct session.user"]["blocks"] == 10
    assert session["bytes"] == session["direct_bytes"] + session["indirect_bytes"]
    assert groups["struct request"]["samples"][0]["address"] == leaky.truth["lost_chain"]
    assert "lost reply" in groups["string"]["samples"][0]["contents"]
    assert scan.finding("leak")["bytes"] == leaky.truth["lost_bytes"]


def test_a_tolerated_loss_is_only_a_note(system_gdbext, leaky):
    assert system_gdbext("leak-scan", "-c", leaky.core, "--tolerate", "1MB").status == "clean"
    assert system_gdbext("leak-scan", "-c", leaky.core, "--tolerate", "1kB").status == "findings"


def test_text_from_the_heap_cannot_steer_the_terminal(system_gdbext):
    with planted("strings=3", "hostile") as sample:
        text = system_gdbext.run("leak-scan", "-p", sample.pid).stdout
    assert "\x1b" not in text and r"\x1b[2J" in text


def test_owners_lead_from_every_kind_of_root_through_fields(gdbext, leaky):
    result = gdbext("heap-owners", "-c", leaky.core)
    owners = by("path", result.tables["owners"])
    buffers = owners["sessions[*]->input.data"]
    assert (buffers["blocks"], buffers["bytes"]) == (8, leaky.truth["buffer_bytes"])
    assert owners["sessions"]["blocks"] == 3 * 8
    assert owners["queue"]["blocks"] == 2 * 300
    assert owners["queue.first->text"]["blocks"] == 300
    assert owners["embedded[*].user"]["blocks"] == 3
    assert owners["own_request"]["blocks"] == 2 * 3
    assert owners["worker::current->user"]["blocks"] == 2
    assert result.summary["unreachable_bytes"] == leaky.truth["lost_bytes"]
    assert sum(row["own_bytes"] for row in owners.values()) == result.summary["reachable_bytes"]


def test_owners_can_be_narrowed(system_gdbext, leaky):
    text = system_gdbext.run("heap-owners", "sessions", "-c", leaky.core).stdout
    assert re.search(r"sessions\[\*\]->input\.data +72\.\d kB +8 ", text) and "queue" not in text
    done = system_gdbext.run("heap-owners", "session", "-c", leaky.core)
    assert done.returncode == 2 and "Did you mean `sessions`?" in done.stderr


def test_summary_names_blocks_and_splits_the_resident_memory(system_gdbext, leaky):
    result = system_gdbext("heap-summary", "-p", leaky.pid)
    assert result.status == "clean"
    assert by("name", result.tables["groups"])["struct request"]["blocks"] == 300 + 3 + 30
    assert [row["owner"] for row in result.tables["largest"][:4]] == ["big", "aligned", "(lost)", "(lost)"]
    assert int(result.tables["largest"][1]["address"], 16) % 4096 == 0
    assert result.tables["strings"][0]["text"] == "status of all jobs"
    assert result.tables["strings"][0]["blocks"] == 300 + 3 + 30
    memory = by("name", result.tables["memory"])
    assert (
        sum(row["resident_bytes"] for row in memory.values())
        == result.summary["rss_bytes"] + result.summary["swap_bytes"]
    )
    assert memory["in use"]["resident_bytes"] < memory["in use"]["bytes"]


def test_memory_that_malloc_retains_is_told_from_memory_in_use(system_gdbext):
    with planted("freed=60000000") as sample:
        result = system_gdbext("heap-summary", "-p", sample.pid)
    assert result.finding("heap-mostly-free")["bytes"] > 59_000_000 > 10 * result.summary["used_bytes"]
    assert result.status == "clean"


def test_a_process_near_its_address_space_limit_is_warned_of(system_gdbext):
    with planted() as sample:
        mapped = system_gdbext("heap-summary", "-p", sample.pid).summary["virtual_bytes"]
        resource.prlimit(sample.pid, resource.RLIMIT_AS, (mapped + 1_000_000, resource.RLIM_INFINITY))
        assert (
            "RLIMIT_AS"
            in system_gdbext("heap-summary", "-p", sample.pid).finding("address-space-low")["message"]
        )


def test_a_full_32_bit_address_space_is_warned_of(system_gdbext):
    with planted("reserve=3600", build="32") as sample:
        result = system_gdbext("heap-summary", "-p", sample.pid)
    assert result.finding("address-space-low")["limit_bytes"] == 4 << 30


def test_why_gives_a_path_that_gdb_evaluates(gdbext, leaky):
    truth = leaky.truth
    asked = (
        truth["buffer_3"],
        truth["last_text"],
        "queue.first->next->text",
        "((struct session *)opaque_session)->user",
    )
    answers = [
        record["summary"]
        for record in records_of(gdbext, leaky.target, *(f"heap-why {each}" for each in asked))
    ]
    paths = ["sessions[3]->input.data", "queue.last->text", "queue.first->next->text"]
    assert [answer["path"] for answer in answers[:3]] == paths
    assert answers[0]["name"] == "char[] in struct session.input.data"
    expressions = [answer["expression"] for answer in answers]
    assert evaluated(gdbext, leaky.target, expressions) == [answer["block"] for answer in answers]


def test_why_counts_a_long_run_of_links(system_gdbext, leaky):
    (record,) = records_of(system_gdbext, leaky.target, "heap-why queue.first" + "->next" * 40 + "->text")
    assert record["summary"]["path"] == "queue.first(->next){40}->text"
    assert evaluated(system_gdbext, leaky.target, [record["summary"]["expression"]]) == [
        record["summary"]["block"]
    ]


def test_why_tells_used_from_free_lost_and_outside(system_gdbext, leaky):
    asked = ("inside", "dangling", leaky.truth["lost_ring"], "&queue.length", "0x10")
    inside, freed, lost, outside, wild = records_of(
        system_gdbext, leaky.target, *(f"heap-why {each}" for each in asked)
    )
    assert (inside["summary"]["state"], inside["summary"]["offset"]) == ("used", 200)
    assert [row["holder"] for row in inside["tables"]["holders"]] == ["inside"]
    assert freed["summary"]["state"] == "free"
    assert "dangling" in {row["holder"] for row in freed["tables"]["holders"]}
    assert lost["summary"]["leaked"] and lost["status"] == "findings"
    assert sorted(row["holder"].split()[0] for row in lost["tables"]["holders"]) == ["left", "right"]
    assert outside["summary"]["state"] == wild["summary"]["state"] == "not heap"


def test_leak_walk_weighs_elements_and_counts_orphans(gdbext, leaky):
    asked = (
        "sessions",
        "queue",
        "queue.first",
        "embedded",
        "*sessions[2]",
        "(struct session *)opaque_session",
    )
    array, queue, chain, embedded, one, cast = records_of(
        gdbext, leaky.target, *(f"leak-walk {each}" for each in asked)
    )
    assert [row["element"] for row in array["tables"]["elements"][:3]] == ["[7]", "[6]", "[5]"]
    assert [row["blocks"] for row in array["tables"]["elements"]] == [3] * 8 + [0] * 2
    assert array["summary"]["orphans"] == embedded["summary"]["orphans"] == 10
    for each in (queue, chain):
        summary = each["summary"]
        assert (summary["form"], summary["elements"], summary["retained_blocks"]) == ("list", 300, 600)
        assert by("name", each["tables"]["types"])["struct request"]["orphans"] == 30
    assert embedded["summary"]["retained_blocks"] == 2 * 3
    assert {row["element"]: row["blocks"] for row in one["tables"]["elements"]} == {
        ".user": 1,
        ".input": 1,
        ".close": 0,
        ".weights": 0,
    }
    assert "string in struct session.user" in by("name", cast["tables"]["types"])


def test_leak_walk_takes_other_containers_apart(system_gdbext):
    with planted("containers") as sample:
        walks = records_of(
            system_gdbext,
            ("-p", sample.pid),
            *(f"leak-walk {name}" for name in ("timers", "tree", "buffers", "cut_short")),
        )
    counts = [(walk["summary"]["elements"], walk["summary"]["retained_blocks"]) for walk in walks]
    assert counts == [(12, 12), (15, 30), (9, 9), (2, 4)]
    assert [[finding["code"] for finding in walk["findings"]] for walk in walks] == [
        [],
        [],
        [],
        ["list-dangling"],
    ]


def test_leak_walk_is_silent_on_a_healthy_process(system_gdbext):
    with planted() as sample:
        result = system_gdbext("leak-walk", "sessions", "--count", 4, "-p", sample.pid)
    assert (result.status, result.summary["orphans"], result.summary["elements"]) == ("clean", 0, 4)


def test_bad_arguments_are_explained(system_gdbext, leaky):
    wrong = {
        "leak-walk queue.length": "is no array, list or struct",
        "leak-walk opaque_session": "Cast a pointer",
        "leak-walk sessions --count 11": "has only 10 elements",
        "leak-walk queue.first --count 1000": "there is room for 1 element",
        "leak-walk big": "holds no pointers",
        "leak-walk nonesuch": "cannot evaluate",
        "heap-why 0x10000000000000000": "too large",
    }
    said = system_gdbext.batch(*wrong, target=leaky.target).stderr
    assert not [message for message in wrong.values() if message not in said] and "Traceback" not in said


def test_classes_and_standard_containers_are_named(gdbext, objects):
    target = "-p", objects.pid
    asked = (
        "leak-scan",
        "heap-owners",
        *(f"leak-walk {name}" for name in ("tasks", "accounts", "history", "running")),
    )
    scan, owners, *walks = records_of(gdbext, target, *asked)
    (group,) = scan["tables"]["groups"]
    assert (group["name"], group["evidence"], group["direct_blocks"], group["blocks"]) == (
        "batch::ArrayTask",
        "vtable",
        6,
        18,
    )
    paths = by("path", owners["tables"]["owners"])
    assert paths["accounts[*].second.notes"]["blocks"] == 50
    assert paths["tasks[*]->indices"]["blocks"] == 25
    assert [walk["summary"]["elements"] for walk in walks] == [50] * 4
    assert [walk["summary"]["retained_blocks"] for walk in walks] == [125, 100, 100, 150]
    assert walks[0]["summary"]["orphans"] == 6


def test_why_spells_a_way_through_standard_containers(system_gdbext, objects):
    target, addresses = ("-p", objects.pid), [objects.truth["notes"], objects.truth["command"]]
    answers = records_of(system_gdbext, target, *(f"heap-why {address}" for address in addresses))
    assert answers[1]["summary"]["path"] == "tasks[5]->command"
    assert (
        evaluated(system_gdbext, target, [answer["summary"]["expression"] for answer in answers]) == addresses
    )


def test_a_stripped_program_still_has_its_classes_named(system_gdbext):
    with Sample("heap/stripped/objects", "lost=6") as sample:
        (group,) = system_gdbext("leak-scan", "-p", sample.pid).tables["groups"]
    assert (group["name"], group["direct_blocks"]) == ("batch::ArrayTask", 6)
