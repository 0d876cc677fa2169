"""The views on every sample layout. targets/slurm/main.c lists the jobs."""

import pytest

LAYOUTS = ["2.2.4", "14.03.5", "21.08.8", "24.11.5"]


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


@pytest.mark.parametrize("release", LAYOUTS)
def test_jobs(gdbext, controller, core_of, release):
    result = gdbext("slurm-jobs", "-c", core_of(controller(release)))
    assert (result.status, result.summary["version"]) == ("clean", release)
    assert pick(result.tables["jobs"], "job_id", "state", "flags", "nodes", "completing_nodes", "reason") == [
        (104, "COMPLETED", ["COMPLETING"], "n3", "n3", ""),
        (101, "RUNNING", [], "n[1-2]", "", ""),
        (102, "RUNNING", [], "n1", "", ""),
        (103, "PENDING", [], "", "", "Resources"),
        (106, "PENDING", [], "", "", "Resources"),
        (105, "COMPLETED", [], "n4", "", ""),
    ]
    assert result.tables["jobs"][4]["shown_id"] == ("106_[0-9]" if release in LAYOUTS[2:] else "106")


@pytest.mark.parametrize("release", LAYOUTS)
def test_one_job_nodes_gres_and_allocations(system_gdbext, controller, release):
    pid = controller(release).pid
    job = system_gdbext("slurm-jobs", 101, "-p", pid).tables
    assert pick(job["job_nodes"], "node", "cores", "memory_mb", "gres") == [
        ("n1", "0-1", 1000, ["gpu:2(IDX:0-1)"]),
        ("n2", "0-1", 1000, ["gpu:2(IDX:0-1)"]),
    ]
    assert pick(job["steps"], "step_id", "name", "nodes") == [("101.0", "solver", "n[1-2]")]

    nodes = system_gdbext("slurm-nodes", "-p", pid).tables["nodes"]
    assert len(nodes) == 16
    assert pick(nodes[:4], "node", "partitions", "shown_state", "cpus_allocated", "memory_allocated_mb") == [
        ("n1", ["main", "debug"], "mixed", 4, 2000),
        ("n2", ["main", "debug"], "mixed", 2, 1000),
        ("n3", ["main"], "completing", 0, 0),
        ("n4", ["main"], "idle", 0, 0),
    ]

    gres = system_gdbext("slurm-gres", "--node", "n2", "-p", pid)
    assert gres.findings == []
    assert pick(gres.tables["node_gres"], "gres", "allocated", "devices") == [
        ("gpu", 2, "0-1"),
        ("nic", 0, ""),
    ]
    assert pick(gres.tables["job_gres"], "job_id", "node", "devices", "step_devices") == [
        (101, "n2", "0-1", "0-1")
    ]
    assert pick(gres.tables["step_gres"], "step_id", "count") == [("101.0", 2)]

    users = system_gdbext("slurm-allocs", "--by", "user", "-p", pid)
    assert (users.summary["cpus_allocated"], users.summary["cpus"]) == (6, 128)
    assert pick(users.tables["allocations"], "user", "cpus_allocated", "gres_allocated") == [
        ("61001", 4, {"gpu": 4}),
        ("61000", 2, {}),
    ]


@pytest.mark.parametrize(
    ("arguments", "jobs"),
    [
        ("--state R,pd", [101, 102, 103, 106]),
        ("--state completing", [104]),
        ("--node n[2-3]", [104, 101]),
        ("--partition debug", []),
        ("--user 61000 --state running", [102]),
        ("106_7", [106]),
    ],
)
def test_job_filters(system_gdbext, controller, arguments, jobs):
    result = system_gdbext("slurm-jobs", *arguments.split(), "-p", controller("24.11.5").pid)
    assert [row["job_id"] for row in result.tables["jobs"]] == jobs


@pytest.mark.parametrize(
    ("arguments", "nodes"),
    [
        ("--state mix", ["n1", "n2"]),
        ("--state completing", ["n3"]),
        ("--partition debug --node n[2-9]", ["n2"]),
    ],
)
def test_node_filters(system_gdbext, controller, arguments, nodes):
    result = system_gdbext("slurm-nodes", *arguments.split(), "-p", controller("24.11.5").pid)
    assert [row["node"] for row in result.tables["nodes"]] == nodes


@pytest.mark.parametrize(
    ("release", "severity", "words"),
    [
        (
            "14.03.5",
            "error",
            "this release will crash in gres_plugin_job_clear when job 107 ends; fixed in 14.03.6",
        ),
        ("14.03.x", "warning", "the release is unknown"),
        ("14.03.6", "note", "normal on 14.03.6"),
        ("2.2.4", "note", "normal on 2.2.4"),
        ("24.11.5", "note", "normal on 24.11.5"),
    ],
)
def test_a_null_step_array_is_judged_by_release(system_gdbext, controller, release, severity, words):
    sample = controller(release, "stepless")
    result = system_gdbext("slurm-gres", "-p", sample.pid)
    finding = result.finding("gres-null-step-array")
    assert (finding["severity"], result.code) == (severity, int(severity != "note"))
    assert words in finding["message"]
    shown = [row for row in result.tables["job_gres"] if row["null_arrays"]]
    assert pick(shown, "job_id", "node", "null_arrays") == [
        (107, node, ["gres_bit_step_alloc"]) for node in ("n5", "n6")
    ]

    sample.send("end 107")
    if severity == "note":
        sample.ask("")
    else:
        assert sample.process.wait() == -11


def test_the_second_14_03_bug_is_foreseen(system_gdbext, controller):
    sample = controller("14.03.6", "two_gres", "end=107")
    result = system_gdbext("slurm-gres", "-p", sample.pid)
    assert (
        "will crash in _job_alloc if job 107 is requeued"
        in result.finding("gres-null-device-array")["message"]
    )
    sample.send("restart 107")
    assert sample.process.wait() == -11


@pytest.mark.parametrize("release", ["2.2.4", "24.11.5"])
def test_bitmaps(gdbext, controller, release):
    pid = controller(release).pid
    idle = gdbext("slurm-bitmap", "idle_node_bitmap", "--hosts", "-p", pid).summary
    assert (idle["ranges"], idle["hosts"], idle["set_bits"]) == ("3-15", "n[4-16]", 13)
    assert gdbext.run("slurm-bitmap", idle["address"], "-p", pid).stdout.splitlines()[1] == "3-15"


def test_fast_schedule_makes_the_configured_memory_count(system_gdbext, controller):
    rows = system_gdbext("slurm-nodes", "-p", controller("14.03.5").pid).tables["nodes"]
    assert {row["memory_mb"] for row in rows} == {64000}


def test_a_qos_that_cannot_be_read_is_not_taken_for_none(gdbext, controller):
    result = gdbext("slurm-jobs", "--qos", "normal", "-p", controller("14.03.5").pid)
    assert (result.status, [gap["code"] for gap in result.unchecked]) == ("incomplete", ["unknown-layout"])


@pytest.mark.parametrize("option", ["--reservation", "--licenses"])
def test_a_request_that_cannot_be_read_is_not_taken_for_none(gdbext, controller, option):
    result = gdbext("slurm-jobs", option, "any", "-p", controller("14.03.5").pid)
    assert (result.status, [gap["code"] for gap in result.unchecked]) == ("incomplete", ["unknown-layout"])


def test_a_completing_job_is_not_counted_as_finished(system_gdbext, controller):
    result = system_gdbext("slurm-jobs", "--state", "CG", "-p", controller("24.11.5").pid)
    assert result.summary["states"] == {"COMPLETING": 1}


def test_triage_counts_nodes_as_slurm_nodes_does(system_gdbext, controller):
    assert (
        "13 idle; 2 mixed; 1 completing"
        in system_gdbext.run("triage", "-p", controller("14.03.5").pid).stdout
    )
