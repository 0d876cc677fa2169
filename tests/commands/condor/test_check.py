"""condor-check on the stripped sample schedd, 64- and 32-bit."""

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
    assert "MatchCache" in result.findings[0]["message"]


def test_triage_runs_the_check(system_gdbext):
    with schedd(64, *BLOAT, "keep=100") as sample:
        assert "memory-over-budget" in system_gdbext("triage", "-p", sample.pid).codes
