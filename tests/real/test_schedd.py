"""Debian 13's stripped schedd in a pool that runs jobs, with condor_q as the witness. Slow cases: schedd.py."""

import contextlib
import threading

import pytest

from tests.support.condor_lab import CondorLab
from tests.support.tools import wait_for


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with CondorLab(tmp_path_factory.mktemp("pool"), runs_jobs=True) as started:
        yield started


@contextlib.contextmanager
def jobs_starting(pool):
    is_over = threading.Event()

    def submit():
        while not is_over.wait(0.5):
            pool.run_jobs(2, 0, "universe = local")

    thread = threading.Thread(target=submit)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def settled(gdbext, *line):
    results = (gdbext(*line) for _ in range(5))
    return next(result for result in results if "mid-update" not in result.unchecked_codes)


def test_triage_is_clean_idle_and_busy(system_gdbext, pool):
    idle = system_gdbext("triage", "-p", pool.pid)
    assert idle.status == "clean", idle.record
    pool.run_jobs(12, 600)
    wait_for(lambda: pool.running() == 8, "the startd to run jobs", 90)
    with jobs_starting(pool):
        busy = settled(system_gdbext, "triage", "-p", pool.pid)
    assert busy.status == "clean", (busy.findings, busy.unchecked)


def test_the_leak_of_a_child_that_shares_the_heap_is_traced(system_gdbext, pool, probes):
    with jobs_starting(pool):
        wait_for(
            lambda: system_gdbext("leak-scan", "-p", pool.pid).summary["leaked_blocks"] > 3, "the leak", 60
        )
        result = system_gdbext(
            "leak-trace", "string", "-p", pool.pid, "--for", "8s", "--wait", "1s", "--max-overhead", 50
        )
    assert "CreateProcessForkit::exec" in result.finding("leak-site")["message"]


def test_the_attribute_is_named(system_gdbext, pool, tmp_path):
    system_gdbext("snapshot", "-p", pool.pid, "-o", tmp_path / "old")
    pool.submit(30, f'+Payload = "$(Process){"x" * 1000000}"')
    listed = pool.run(
        "condor_q", "-const", "Payload =!= undefined", "-af", "ClusterId", "Owner", "size(Payload)"
    )
    cluster, owner, _ = listed.split("\n")[0].split()
    result = settled(system_gdbext, "condor-check", "-p", pool.pid)
    row = result.tables["attributes"][0]
    assert (row["attribute"], row["cluster_id"], row["jobs"], row["user"]) == (
        "Payload",
        int(cluster),
        30,
        owner,
    )
    # The schedd keeps each value three times: as the cache's key, unparsed and parsed.
    assert row["bytes"] == pytest.approx(3 * sum(map(int, listed.split()[2::3])), rel=0.02)
    ticket = system_gdbext.run("triage", "-p", pool.pid).stdout
    assert (
        "attribute Payload holds" in " ".join(ticket.split()) and owner not in ticket and "xxx" not in ticket
    )
    grown = system_gdbext("leak-diff", tmp_path / "old", "-p", pool.pid)
    assert grown.finding("attribute-growth")["name"] == "Payload"
    paths = [row["path"] for row in system_gdbext("heap-owners", "-p", pool.pid).tables["owners"]]
    assert "SecMan::m_default_session_cache" in paths and not [
        path for path in paths if path.startswith("_Z")
    ]
