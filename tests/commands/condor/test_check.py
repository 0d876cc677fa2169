"""condor-check on the stripped sample schedd, 64- and 32-bit."""

import re

import pytest

from tests.support.samples import Sample, crash_core, gcore

both_sizes = pytest.mark.parametrize("bits", [64, 32])
# 900 MB of addresses, of which one page in each 2 MB string is touched.
BLOAT = ("value_bytes=2000000", "jobs=150")


def schedd(build, *switches, **popen):
    return Sample(f"condor/{build}/condor_schedd", *switches, **popen)


def check(gdbext, build, *switches, options=()):
    with schedd(build, *switches) as sample:
        return gdbext("condor-check", "-p", sample.pid, *options), sample.truth


@both_sizes
def test_healthy(gdbext, bits):
    result, truth = check(gdbext, bits, "jobs=1000", "clusters=3")
    assert (result.status, result.findings) == ("clean", [])
    summary = result.summary
    assert (summary["version"], summary["jobs"], summary["job_objects"], summary["clusters"]) == (
        "23.9.6",
        1000,
        1000,
        3,
    )
    assert [(row["cluster_id"], row["jobs"]) for row in result.tables["clusters"]] == [
        (1, 334),
        (2, 333),
        (3, 333),
    ]
    objects = {row["class"]: row["objects"] for row in result.tables["classes"]}
    assert objects["classad::StringLiteral"] == objects["classad::IntegerLiteral"] == 1000 * 4 + 3 * 35
    # mallinfo2 counts each chunk's header too.
    assert 0.75 * truth["used_bytes"] < summary["used_bytes"] < truth["used_bytes"]
    assert sum(row["bytes"] for row in result.tables["classes"]) == summary["used_bytes"]


@pytest.mark.parametrize(("bits", "fault"), [(64, "keep"), (32, "lose")])
def test_900_mb_for_150_jobs_names_the_class(system_gdbext, bits, fault):
    result, _ = check(system_gdbext, bits, *BLOAT, f"{fault}=450")
    assert result.codes == {"memory-over-budget"} | ({"leak"} if fault == "lose" else set())
    finding = result.finding("memory-over-budget")
    assert (finding["severity"], finding["classes"][0]) == ("error", "classad::StringLiteral")
    assert finding["used_bytes"] == pytest.approx(900e6, rel=0.01)
    assert "150 jobs" in finding["message"]


@pytest.mark.parametrize("build", [64, 32, "old"])
@pytest.mark.parametrize("shared", [0, 1])
def test_the_attribute_is_named_with_its_jobs_and_owner(system_gdbext, build, shared):
    switches = ("payload=40", "value_bytes=500000", f"shared={shared}")
    result, truth = check(
        system_gdbext, build, *switches, options=("--base-budget", "1", "--job-budget", "1")
    )
    row = result.tables["attributes"][0]
    assert (row["attribute"], row["cluster_id"], row["jobs"], row["user"]) == ("Payload", 2, 40, "bo")
    assert row["bytes"] == pytest.approx(truth["payload_bytes"], rel=0.02)
    finding = result.finding("memory-over-budget")
    assert "attribute Payload holds" in finding["message"] and finding["cluster_ids"] == [2]
    assert finding["message"].endswith("in 40 jobs of cluster 2, owned by user bo")


def test_a_damaged_value_is_noted_and_the_rest_is_counted(system_gdbext):
    with schedd(64, "payload=5") as sample:
        sample.ask("tangle")
        result = system_gdbext("condor-check", "-p", sample.pid)
    assert "1 ClassAd " in result.finding("ads-unread")["message"]
    assert result.tables["attributes"][0]["attribute"] == "Payload"


def test_many_unread_ads_keep_a_check_and_a_diff_from_being_clean(system_gdbext, tmp_path):
    with schedd(64, "clusters=5") as sample:
        system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "old")
        sample.ask("tangle-all")
        for line in (["condor-check"], ["leak-diff", tmp_path / "old"]):
            result = system_gdbext(*line, "-p", sample.pid)
            assert (result.status, result.unchecked_codes) == ("incomplete", {"ads-unread"})


def test_ads_whose_ids_are_not_found_are_still_of_the_queue(system_gdbext):
    with schedd(64, "payload=40", "value_bytes=500000") as sample:
        sample.ask("lose-ids")
        result = system_gdbext("condor-check", "-p", sample.pid, "--base-budget", "1")
    assert result.finding("memory-over-budget")["message"].endswith("in 40 ads of the queue")
    assert result.unchecked_codes == {"unknown-layout"}


def test_ads_outside_the_queue_blame_no_job(system_gdbext):
    finding = check(system_gdbext, 64, *BLOAT, "keep=100")[0].finding("memory-over-budget")
    assert finding["message"].endswith("in 100 ads outside the queue") and finding["user"] is None
    assert finding["attributes"] == ["Environment"] and "condor_rm" not in finding["advice"]


def test_a_ticket_has_the_name_but_no_value_and_no_owner(system_gdbext, tmp_path):
    with schedd(64, "payload=40", "value_bytes=500000") as sample:
        texts = [
            system_gdbext.run("triage", "-p", sample.pid, *more).stdout
            for more in (["--json"], ["--all", "--html", tmp_path / "page"])
        ]
    for text in (*texts, (tmp_path / "page").read_text()):
        assert "Payload" in text and re.search(r"user-[0-9a-f]{8}", text)
        assert not re.search(r"hunter2|xxxx|alice|\bbo\b", text)


def test_leak_diff_and_leak_watch_say_which_attribute_grew(system_gdbext, tmp_path):
    with schedd(64, "payload=10", "value_bytes=500000") as sample:
        system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "old")
        assert not system_gdbext("leak-diff", tmp_path / "old", "-p", sample.pid).findings
        for _ in range(4):
            sample.ask("edit")
            watched = system_gdbext("leak-watch", "-p", sample.pid, "--count", "1", "-o", tmp_path / "watch")
        compared = system_gdbext("leak-diff", tmp_path / "old", "-p", sample.pid)
    for result, edits in ((compared, 4), (watched, 3)):
        finding = result.finding("attribute-growth")
        assert (finding["name"], finding["severity"]) == ("Payload", "warning")
        assert finding["bytes_change"] == pytest.approx(edits * sample.truth["payload_bytes"], rel=0.02)
    assert "hunter2" not in (tmp_path / "watch").read_text()


def test_high_rss_after_jobs_have_left_is_a_note(system_gdbext, tmp_path):
    with schedd(64, "jobs=10000", "clusters=10") as sample:
        full = system_gdbext("condor-check", "-p", sample.pid)
        sample.ask("remove")
        live = system_gdbext("condor-check", "-p", sample.pid)
        core = system_gdbext("condor-check", "-c", gcore(sample.pid, tmp_path / "core"))
    assert (full.status, full.findings) == ("clean", [])
    for result in (live, core):
        assert (result.status, result.summary["jobs"]) == ("clean", 0)
        assert result.finding("heap-mostly-free")["bytes"] == pytest.approx(
            sample.truth["free_bytes"], rel=0.02
        )
    assert live.summary["rss_bytes"] > 10 * live.summary["used_bytes"]
    assert core.summary["rss_bytes"] is None


def test_the_budget_can_be_set(system_gdbext):
    options = ("--base-budget", "100kB", "--job-budget", "500", "--cluster-budget", "1kB")
    result, _ = check(system_gdbext, 64, options=options)
    assert result.summary["budget_bytes"] == 100000 + 150 * 500 + 3 * 1000
    assert result.finding("memory-over-budget")["severity"] == "warning"


def test_jobs_that_left_and_were_never_deleted(system_gdbext):
    result, _ = check(system_gdbext, 64, "ghosts=40")
    assert result.codes == {"count-mismatch"}
    assert (result.findings[0]["stated"], result.findings[0]["found"]) == (150, 190)


def test_a_schedd_that_exports_nothing_is_incomplete(system_gdbext):
    result, _ = check(system_gdbext, "hidden")
    assert (result.status, result.unchecked_codes) == ("incomplete", {"unknown-layout"})
    assert "TotalJobsCount" in result.unchecked[0]["message"]


def test_a_schedd_near_its_limit(system_gdbext):
    result, _ = check(system_gdbext, 32, *BLOAT, "keep=90", "limit_mb=200")
    assert result.codes == {"address-space-low", "memory-over-budget"}


def test_crash_explain_names_the_job(system_gdbext, tmp_path):
    core = crash_core(tmp_path, "condor/32/condor_schedd", "crash")
    involved = system_gdbext("crash-explain", "-c", core).tables["involved"]
    assert [row["id"] for row in involved if row["kind"] == "job"] == ["2.7"]


@both_sizes
def test_heap_owners_names_the_job_queue(system_gdbext, bits):
    with schedd(bits, "jobs=1000") as sample:
        rows = system_gdbext("heap-owners", "-p", sample.pid).tables["owners"]
    assert {row["path"]: row["name"] for row in rows}["JobQueue->ht[*]->value"] == "JobQueueJob"


def test_leak_diff_names_the_class_that_grew(system_gdbext, tmp_path):
    with schedd(64, "keep=100") as sample:
        system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "old")
        sample.ask("grow")
        result = system_gdbext("leak-diff", tmp_path / "old", "-p", sample.pid)
    assert result.status == "findings"
    assert "MatchCache" in result.finding("retained-growth")["message"]


def test_triage_runs_the_check(system_gdbext):
    with schedd(64, *BLOAT, "keep=100") as sample:
        assert "memory-over-budget" in system_gdbext("triage", "-p", sample.pid).codes
