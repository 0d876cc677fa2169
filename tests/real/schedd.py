"""`make condor-real`: Debian 13's stripped schedd, with condor_q as the witness. Not part of `make test`."""

import collections

import pytest

from gdbext.base import units
from tests.support.condor_lab import CondorLab


@pytest.fixture
def lab(tmp_path):
    with CondorLab(tmp_path) as started:
        yield started


def compared(gdbext, lab, *options):
    listed = collections.Counter(cluster for cluster, _ in lab.job_ids())
    results = (gdbext("condor-check", "-p", lab.pid, *options) for _ in range(5))
    result = next(result for result in results if "mid-update" not in result.unchecked_codes)
    summary = result.summary
    sizes = ", ".join(
        f"{key} {units.size(summary[f'{key}_bytes'])}" for key in ("used", "free", "rss", "leaked")
    )
    print(
        f"\ncondor_q: {sum(listed.values())} jobs, {len(listed)} clusters; "
        f"gdbext: {summary['jobs']} jobs, {summary['clusters']} clusters, {sizes}; {result.status}",
        *(finding["code"] for finding in result.findings),
    )
    assert summary["jobs"] == summary["job_objects"] == sum(listed.values())
    assert {row["cluster_id"]: row["jobs"] for row in result.tables["clusters"]} == listed
    assert f"CondorVersion: {summary['version']} " in lab.run("condor_version")
    return result


def test_a_large_queue_comes_and_goes(system_gdbext, lab):
    assert compared(system_gdbext, lab).status == "clean"
    for _ in range(10):
        lab.submit(1000)
    full = compared(system_gdbext, lab)
    assert (full.status, full.findings) == ("clean", [])
    lab.remove_all()
    after = compared(system_gdbext, lab)
    assert after.status == "clean"
    assert [finding["code"] for finding in after.findings] == ["heap-mostly-free"]


def test_many_small_clusters(gdbext, lab):
    for jobs in range(1, 21):
        lab.submit(jobs)
    assert compared(gdbext, lab).status == "clean"
    lab.restart()
    assert compared(gdbext, lab).status == "clean"


def test_huge_ads_are_over_budget(system_gdbext, lab):
    lab.submit(150, extra=f'+Payload = "$(Process){"x" * 600000}"')
    result = compared(system_gdbext, lab)
    finding = result.finding("memory-over-budget")
    assert finding["severity"] == "error"
    assert finding["classes"][0].startswith("classad::")
