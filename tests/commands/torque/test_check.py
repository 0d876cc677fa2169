"""torque-check on the sample server, in both layouts."""

import json

import pytest

from tests.support.samples import Sample, crash_core, gcore
from tests.support.tools import wait_for

both_layouts = pytest.mark.parametrize("layout", ["2.5", "6.1"])
STATES = ("TRANSIT", "QUEUED", "HELD", "WAITING", "RUNNING", "EXITING", "COMPLETE")


def server(layout, *switches):
    return Sample(f"torque/{layout}/pbs_server", *switches)


def check(gdbext, layout, *switches):
    with server(layout, *switches) as sample:
        return gdbext("torque-check", "-p", sample.pid), sample.truth


@both_layouts
def test_healthy(gdbext, layout):
    result, truth = check(gdbext, layout)
    assert result.status == "clean"
    summary, tables = result.summary, result.tables
    assert (summary["layout"], summary["version"][:3], summary["jobs"]) == (layout, layout, 70)
    assert tables["job_states"] == [{"state": state, "jobs": 10} for state in STATES]
    assert [(row["queue"], row["jobs"], row["started"]) for row in tables["queues"]] == [
        ("batch", 63, True),
        ("long", 7, False),
    ]
    assert [(row["node"], row["state"], row["slots"]) for row in tables["nodes"]] == [
        ("n1", ["free"], 8),
        ("a-node-with-a-long-name", ["down", "offline"], 72),
    ]
    assert {row["attribute"]: row["value"] for row in tables["server_attributes"]} == {
        "pbs_version": summary["version"],
        "managers": "carol@head,carol@head",
        "tcp_timeout": 6,
        "resources_default.nodes": "1:ppn=2",
        "resources_default.mem": "100mb",
    }
    assert summary["job_bytes"] == truth["job_bytes"] == sum(row["bytes"] for row in tables["jobs"])
    assert {row["attribute"]: row["bytes"] for row in tables["attributes"]}["Variable_List"] == truth[
        "variable_bytes"
    ]
    largest = tables["jobs"][0]
    assert (largest["job_id"], largest["user"], largest["largest_attribute"]) == (
        "7.head",
        "alice",
        "Variable_List",
    )
    assert (summary["leaked_bytes"], result.finding("leak")["severity"]) == (
        truth["lost_bytes"],
        "note",
    )


def test_no_jobs(system_gdbext):
    result, _ = check(system_gdbext, "6.1", "jobs=0")
    assert (result.status, result.summary["jobs"], result.summary["bytes_per_job"]) == ("clean", 0, None)


def test_retained_buffers_outrank_what_was_lost_at_start(system_gdbext, tmp_path):
    with server("2.5", "closed=20") as sample:
        live = system_gdbext("torque-check", "-p", sample.pid)
        core = system_gdbext("torque-check", "-c", gcore(sample.pid, tmp_path / "core"))
    for result, basis in ((live, "open files"), (core, "svr_conn")):
        assert [finding["code"] for finding in result.findings] == [
            "connection-buffers-retained",
            "leak",
        ]
        assert result.codes == {"connection-buffers-retained"}
        assert result.findings[0]["bytes"] == sample.truth["closed_connection_bytes"]
        assert (result.summary["closed_connections"], result.summary["open_descriptors_from"]) == (20, basis)
        assert [row["owner"] for row in result.tables["owners"][:2]] == ["tcparray", "svr_alljobs"]


def test_buffers_of_their_starting_size_are_no_problem(system_gdbext):
    result, truth = check(system_gdbext, "2.5", "closed=30", "written=1")
    note = result.finding("connection-buffers-retained")
    assert (result.status, note["bytes"], note["grown_bytes"]) == (
        "clean",
        truth["closed_connection_bytes"],
        0,
    )
    assert "qstat" not in note["advice"]


@pytest.mark.parametrize(("written", "status"), [(6, "clean"), (120, "findings")])
def test_the_few_buffers_of_one_client_at_a_time_are_ordinary_until_huge(system_gdbext, written, status):
    assert check(system_gdbext, "2.5", "closed=7", f"written={written}")[0].status == status


def test_buffers_are_retained_although_they_grew_with_the_jobs(system_gdbext, tmp_path):
    with server("2.5", "closed=10") as sample:
        system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "old")
        sample.ask("load")
        rows = system_gdbext("leak-diff", tmp_path / "old", "-p", sample.pid).tables["owners"]
    verdicts = {row["name"]: row["verdict"] for row in rows if row["verdict"]}
    assert {name: verdict for name, verdict in verdicts.items() if not name.startswith("svr_alljobs")} == {
        f"tcparray[*]->{side}buf.tdis_thebuf": "retained" for side in ("read", "write")
    }
    assert verdicts["svr_alljobs[*]"] == "load"


@pytest.mark.parametrize(("written", "status"), [(1, "clean"), (3, "findings")])
def test_new_descriptors_are_growth_to_warn_of_only_if_their_buffers_grew(
    system_gdbext, tmp_path, written, status
):
    for name, closed in (("old", 0), ("new", 30)):
        with server("2.5", f"closed={closed}", f"written={written}") as sample:
            system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / name)
    result = system_gdbext("leak-diff", tmp_path / "old", tmp_path / "new")
    assert result.status == status and result.finding("retained-growth")["name"].startswith("tcparray")


def test_a_reply_s_tag_chooses_the_member_of_its_union(system_gdbext):
    with server("2.5", "replying=25") as sample:
        rows = system_gdbext("heap-owners", "svr_requests", "-p", sample.pid).tables["owners"]
    assert {row["path"].partition("brp_un.")[2]: (row["name"], row["own_blocks"]) for row in rows[2:]} == {
        "brp_select": ("struct brp_select", 25),
        "brp_status[*]": ("struct brp_status", 25),
        "brp_status[*]->brp_attr[*]": ("struct svrattrl", 25),
    }


@both_layouts
def test_lost_memory_is_named_and_ranked(system_gdbext, layout):
    with server(layout, "lose_strings=3000", "lose_arrays=500", "lose_jobs=5") as sample:
        result = system_gdbext("torque-check", "-p", sample.pid)
        groups = system_gdbext("leak-scan", "-p", sample.pid).tables["groups"]
    assert (result.codes, result.summary["leaked_bytes"]) == ({"leak"}, sample.truth["lost_bytes"])
    names = ["string (decode_str)", "struct array_strings", "struct job"]
    assert [row["name"] for row in result.tables["leaks"]] == names == [row["name"] for row in groups]
    assert [row["blocks"] for row in groups[:2]] == [3001, 2 * 501]


def test_leak_diff_names_what_grew(system_gdbext, tmp_path):
    with server("2.5", "lose_arrays=5000") as sample:
        system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "old")
        sample.ask("grow")
        done = system_gdbext.run("leak-diff", tmp_path / "old", "-p", sample.pid)
    assert done.returncode == 1
    assert "array_strings" in done.stdout


@both_layouts
@pytest.mark.parametrize("fault", ["bad_next", "bad_prior", "cycle"])
def test_broken_list_keeps_every_job(system_gdbext, layout, fault):
    result, _ = check(system_gdbext, layout, fault)
    assert (result.codes, result.summary["jobs"]) == ({"list-broken"}, 70)
    assert f"after job {9 if fault == 'bad_prior' else 10}.head" in result.findings[0]["message"]


@pytest.mark.parametrize(
    ("layout", "fault", "code", "words"),
    [
        ("2.5", "miscount", "count-mismatch", "sv_numjobs is 71, but svr_alljobs holds 70"),
        ("6.1", "miscount", "count-mismatch", "sv_numjobs is 71, but alljobs holds 70"),
        ("2.5", "miscount_states", "state-count-mismatch", "counts 11 HELD jobs where there are 10"),
        ("6.1", "freed_name", "job-damaged", "Job_Name of job 10.head points at"),
    ],
)
def test_wrong_counts_and_pointers(system_gdbext, layout, fault, code, words):
    result, _ = check(system_gdbext, layout, fault)
    assert result.codes == {code}
    assert words in result.finding(code)["message"]


@both_layouts
def test_an_interrupted_update_is_no_fault(system_gdbext, layout):
    result, _ = check(system_gdbext, layout, "mid_update")
    assert (result.status, result.unchecked_codes) == ("incomplete", {"mid-update"})


@pytest.mark.parametrize(
    ("build", "code", "words"),
    [("stripped", "no-debug-info", "is stripped"), ("strange", "unknown-layout", "neither the list_link")],
)
def test_what_cannot_be_read_is_incomplete(system_gdbext, build, code, words):
    result, _ = check(system_gdbext, build)
    assert (result.status, result.unchecked_codes) == ("incomplete", {code})
    assert words in result.unchecked[0]["message"]
    assert "jobs" not in result.summary


def test_lost_arrays_are_known_without_debug_info(system_gdbext):
    result, truth = check(system_gdbext, "stripped", "lose_arrays=5000")
    assert (result.codes, result.unchecked_codes) == ({"leak"}, {"no-debug-info"})
    assert (result.tables["leaks"][0]["name"], result.summary["leaked_bytes"]) == (
        "struct array_strings",
        truth["lost_bytes"],
    )


def test_another_version_is_read_but_incomplete(system_gdbext):
    result, _ = check(system_gdbext, "2.5", "other_version")
    assert (result.status, result.unchecked_codes, result.summary["jobs"]) == (
        "incomplete",
        {"unknown-version"},
        70,
    )
    assert "3.0.6" in result.unchecked[0]["message"]


@pytest.mark.parametrize(
    ("layout", "jobs"), [("2.5", "svr_alljobs[*]"), ("6.1", "alljobs.slots[*].pItem->ptr")]
)
def test_heap_owners_charges_attributes_by_name(system_gdbext, layout, jobs):
    with server(layout) as sample:
        rows = system_gdbext("heap-owners", "-p", sample.pid, "--min-size", "1").tables["owners"]
    sizes = {row["path"]: row["bytes"] for row in rows}
    assert sizes[jobs] == sample.truth["job_bytes"]
    assert sizes[f"{jobs}->ji_wattr.Variable_List"] == sample.truth["variable_bytes"]
    assert any(path.startswith("server.sv_attr.managers") for path in sizes)


@both_layouts
def test_crash_explain_finds_the_job_around_an_attribute(system_gdbext, layout, tmp_path):
    core = crash_core(tmp_path, f"torque/{layout}/pbs_server", "crash")
    [job] = system_gdbext("crash-explain", "-c", core).tables["involved"]
    assert (job["kind"], job["id"], job["state"]) == ("job", "10.head", "WAITING")


def test_hang_explain_names_the_list_that_loops(system_gdbext):
    with server("2.5", "cycle") as sample:
        sample.send("walk")
        wait_for(lambda: sample.state() == "R", "the walk")
        result = system_gdbext("hang-explain", "-p", sample.pid)
    assert "svr_alljobs loops back on itself" in result.findings[0]["message"]


def test_triage_checks_without_naming_people(system_gdbext):
    with server("2.5", "closed=20", "miscount") as sample:
        result = system_gdbext("triage", "-p", sample.pid)
    assert {"connection-buffers-retained", "count-mismatch"} <= result.codes
    assert not [word for word in ("alice", "carol", "secret-project") if word in json.dumps(result.record)]
