"""A real cluster's bad days. Each verdict names the cause first, and is clean before the fault and after it."""

import getpass
import pwd
import re
import time

import pytest

from tests.support import slurm_faults as faults
from tests.support.moments import caught_in
from tests.support.processes import children_of, is_stopped
from tests.support.profiles import BUILDS, shipped
from tests.support.samples import gcore
from tests.support.slurm_lab import CONDA, HOST, STRIPPED
from tests.support.tools import wait_for

# Each wait for an Epilog or a step is measured in these.
QUICK = ("MessageTimeout=6", "KillWait=1")


@pytest.fixture(scope="module")
def log():
    with faults.piped_log() as pipe:
        yield pipe


@pytest.fixture(scope="module")
def lab():
    # Step daemons are found by their job's id, which another test's cluster must not share.
    with faults.cluster(settings=[*QUICK, "FirstJobId=700000"]) as started:
        yield started


@pytest.fixture(scope="module", params=BUILDS)
def patient_lab(request, log):
    """Its clients and its agent wait for as long as a test takes."""
    with faults.cluster(
        request.param, settings=[f"SlurmctldLogFile={log[0]}", "MessageTimeout=100"], accounting=False
    ) as started:
        yield started


class Doctor:
    def __init__(self, gdbext):
        self.gdbext = gdbext

    def first_sentence(self, pid, *options):
        done = self.gdbext.run("triage", "-p", pid, "--watch", 1, *options)
        assert done.returncode == 1, done.stdout
        print(done.stdout[:3000])  # a wrong first sentence does not say what was found instead
        return done.stdout.partition("\n\n")[0].replace("\n", " ")

    def explain(self, pid, seconds=1):
        return self.gdbext("hang-explain", "-p", pid, "--watch", seconds)

    def assert_clean(self, *pids):
        for pid in pids:
            result = self.explain(pid, 30)
            assert result.status == "clean", result


@pytest.fixture(scope="module")
def doctor(system_gdbext):
    return Doctor(system_gdbext)


def test_a_locked_job_table(lab, doctor, system_gdbext, tmp_path):
    slurmdbd, database = lab.accounting.slurmdbd.pid, lab.accounting.database.process.pid
    doctor.assert_clean(lab.pid, slurmdbd)
    with faults.locked_job_table(lab):
        locked_at = time.time()
        assert system_gdbext("slurm-diag", "-p", lab.pid, "--no-watch").status != "clean"
        early = doctor.explain(lab.pid)
        assert early.status != "clean"
        time.sleep(max(locked_at + 10 - time.time(), 0))
        queued = faults.sdiag(lab, "DBD Agent queue size")
        assert f"{queued:,} accounting records queued, as slurmdbd takes no" in doctor.first_sentence(lab.pid)
        result = doctor.explain(lab.pid)
        found = result.finding("dbd-backlog")
        assert (result.codes, result.summary["stuck"]) == ({"dbd-backlog"}, False)
        limit = int(re.search(r"MaxDBDMsgs += (\d+)", lab.run("scontrol", "show", "config"))[1])
        assert (found["queued"], found["limit"]) == (queued, limit)
        assert 10 <= found["seconds"] <= time.time() - locked_at + 5
        assert [link["pid"] for link in found["chain"]] == [slurmdbd, database]

        assert re.search(
            rf"mariadbd, process {database}, to do .* on lab_job_table", doctor.first_sentence(slurmdbd)
        )
        core = gcore(lab.pid, tmp_path / "core")
    doctor.assert_clean(lab.pid, slurmdbd)
    of_core = system_gdbext("slurm-diag", "-c", core)
    assert sum(row["count"] for row in of_core.tables["dbd_queue"]) == of_core.summary["dbd_queue"] == queued
    assert of_core.tables["dbd_queue"][0]["record"] == "DBD_JOB_COMPLETE"
    assert of_core.codes == {"dbd-backlog"}


def test_a_stopped_slurmd(patient_lab, doctor, system_gdbext, tmp_path):
    lab = patient_lab
    doctor.assert_clean(lab.pid)
    with faults.stopped_slurmd(lab):
        stopped_at = time.time()
        time.sleep(2)
        assert f"node {HOST}, which does not answer REQUEST_SIGNAL_TASKS" in doctor.first_sentence(lab.pid)
        queued, agents = faults.sdiag(lab, "Agent queue size"), faults.sdiag(lab, "Agent count")
        time.sleep(max(stopped_at + 7 - time.time(), 0))
        before = time.time()
        result = system_gdbext("slurm-diag", "-c", gcore(lab.pid, tmp_path / "core"))
        assert before - 2.5 <= result.summary["taken_at"] <= time.time()
        found = doctor.explain(lab.pid).finding("agent-backlog")
    doctor.assert_clean(lab.pid)
    assert (found["nodes"], found["rpc"], found["count"]) == ([HOST], "REQUEST_SIGNAL_TASKS", 250)
    assert found["chain"][-1]["pid"] == lab.slurmd.pid
    assert (result.summary["agent_queue"], result.summary["agents"]) == (queued, agents)
    rows = {row["state"]: row for row in result.tables["agent"] if row["rpc"] == "REQUEST_SIGNAL_TASKS"}
    assert rows["queued"]["count"] + rows["in flight"]["count"] == 250
    assert (rows["queued"]["nodes"], rows["in flight"]["nodes"]) == (HOST, HOST)
    assert result.finding("agent-backlog")["nodes"] == [HOST]


@pytest.mark.parametrize("build", BUILDS)
def test_a_node_that_is_down_is_no_fault_even_while_an_agent_tries_it_again(system_gdbext, build):
    with faults.cluster(build, accounting=False, slurmd=False) as lab:
        result = caught_in("slurm_open_msg_conn", system_gdbext, "triage", lab.pid, "--watch", 3)
        assert "is UP" in lab.run("scontrol", "ping")
    assert (result.codes, result.summary["verdict"]) == (set(), "clean"), result


def test_a_dead_slurmdbd_is_a_backlog_even_while_the_controller_tries_it_again(system_gdbext):
    # This thread of 22.05 tries every five seconds.
    trying = 'slurm_open_stream if $_any_caller_is("_set_db_inx_thread", 12)'
    with faults.cluster(CONDA, settings=["MessageTimeout=2"]) as lab:
        lab.accounting.slurmdbd.kill()
        lab.accounting.slurmdbd.wait()
        lab.run("scancel", lab.submit("--hold"))
        result = caught_in(trying, system_gdbext, "hang-explain", lab.pid, "--watch", 12)
        assert "is UP" in lab.run("scontrol", "ping")
    assert (result.codes, result.summary["stuck"]) == ({"dbd-backlog"}, False), result


def test_a_hung_epilog(lab, doctor):
    doctor.assert_clean(lab.pid, lab.slurmd.pid)
    with faults.hung_script(lab) as (job, sleeper):
        time.sleep(6)
        assert f"job {job} stuck in CG, waiting for node {HOST}" in doctor.first_sentence(lab.pid)
        ended = lab.run("squeue", "-hj", job, "-o", "%T %e").split()
        result = doctor.explain(lab.pid)
        found = result.finding("stuck-completing")
        assert (found["job_ids"], found["nodes"], result.summary["stuck"]) == ([job], [HOST], False)
        assert ended == ["COMPLETING", time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(found["since_at"]))]
        assert "gdbext triage -p slurmd" in found["advice"]

        assert f"the Epilog {lab.folder}/script of job {job}" in doctor.first_sentence(lab.slurmd.pid)
        last = doctor.explain(lab.slurmd.pid).finding("stuck-completing")["chain"][-1]
        assert (last["pid"], last["doing"]) == (sleeper, "sleeps")
    doctor.assert_clean(lab.pid, lab.slurmd.pid)


def test_a_log_that_nobody_reads(patient_lab, log, doctor, system_gdbext):
    lab, (path, reader) = patient_lab, log
    doctor.assert_clean(lab.pid)
    with faults.blocked_log(lab, path, reader) as clients:
        assert f"cannot write to its log, {path}" in doctor.first_sentence(lab.pid)
        result = system_gdbext("slurm-diag", "-p", lab.pid, "--watch", 1)
        waiting = {each.pid for each in clients if each.poll() is None}
    doctor.assert_clean(lab.pid)
    assert [each["chain"][-1]["pid"] for each in result.findings if "log" in each] == [reader.pid]
    flying = result.tables["rpcs_in_flight"]
    assert len(waiting) > 10
    assert waiting <= {row["peer_pid"] for row in flying}
    assert {(row["rpc"], row["user"]) for row in flying} == {("REQUEST_SUBMIT_BATCH_JOB", getpass.getuser())}
    assert sum("waits for log_lock" in row["doing"] for row in flying) > 10
    assert "rpc-flood" not in result.codes


@pytest.mark.usefixtures("namespaces")  # only root can be another user
@pytest.mark.parametrize("build", BUILDS)
def test_a_storm_of_squeue(doctor, system_gdbext, build):
    user = pwd.getpwuid(faults.FLOODER).pw_name
    with faults.cluster(build, accounting=False, slurmd=False) as lab:
        lab.hold_many_jobs(8000)
        doctor.assert_clean(lab.pid)
        with faults.flood(lab):
            sentence = doctor.first_sentence(lab.pid, "--watch", 4, "--no-redact")
            ticket = system_gdbext("triage", "-p", lab.pid, "--watch", 4)
        doctor.assert_clean(lab.pid)
    assert f"is flooded with REQUEST_JOB_INFO by user {user}" in sentence
    found = ticket.finding("rpc-flood")
    assert (ticket.codes, ticket.summary["verdict"]) == ({"rpc-flood"}, "findings")
    assert found["share"] > 0.98
    assert found["setting"] in found["advice"]
    assert not re.findall(rf".{{40}}\b{user}\b", str(ticket.record))


def test_a_hung_prolog(lab, doctor):
    with faults.hung_script(lab, "prolog_slurmd") as (job, sleeper):
        time.sleep(9.5)
        found = doctor.explain(lab.slurmd.pid).finding("script-stuck")
    assert (found["kind"], found["script"], found["job_id"]) == ("Prolog", f"{lab.folder}/script", job)
    assert found["chain"][-1]["pid"] == sleeper


def test_srun_may_wait_for_a_prolog(doctor):
    with faults.cluster(settings=["MessageTimeout=100"], accounting=False) as lab:
        (lab.folder / "hang-prolog_slurmd").touch()
        lab.spawn([f"{lab.build.clients}/srun", "-p", "live", "true"], "srun.log")
        wait_for((lab.folder / "sleeper").exists, "the Prolog")
        time.sleep(3)
        assert doctor.explain(lab.slurmd.pid).status == "clean"


def test_a_stopped_step_daemon(lab, doctor):
    with faults.running_job(lab) as (job, daemon), faults.stopped(daemon):
        lab.run("scancel", job)
        time.sleep(2)  # by then the controller's request counts as unanswered, which is only a symptom
        assert f"the step daemon of {job}.batch, process {daemon}" in doctor.first_sentence(lab.slurmd.pid)
    doctor.assert_clean(lab.slurmd.pid)


def test_a_task_that_will_not_go(lab, doctor):
    with faults.undying_task(lab) as (job, daemon, task):
        found = doctor.explain(daemon).finding("stuck-completing")
    assert (found["step_id"], found["pid"]) == (f"{job}.batch", task)


def test_a_stopped_database(lab, doctor):
    database = lab.accounting.database.process.pid
    with faults.unaccounted_jobs(lab, faults.stopped(database), 5):
        for pid in (lab.pid, lab.accounting.slurmdbd.pid):
            result = doctor.explain(pid)
            assert result.codes == {"dbd-backlog"}
            assert f"kill -CONT {database}" in result.finding("dbd-backlog")["advice"]


def test_a_job_that_takes_its_time_is_no_stall(doctor):
    """It ignores SIGTERM, as it may for KillWait, after it has been suspended."""
    with faults.cluster(settings=["MessageTimeout=4", "KillWait=40"], accounting=False) as lab:
        job = lab.submit("-p", "live", script='trap "" TERM; touch ready; sleep 3000')
        wait_for((lab.folder / "ready").exists, "the job")
        daemon = lab.step_daemon(f"{job}.batch")
        lab.run("scontrol", "suspend", job)
        assert doctor.explain(lab.slurmd.pid, 5).status == "clean"  # which takes the step daemon two seconds
        time.sleep(2)
        suspended = doctor.explain(daemon)
        assert (suspended.status, [each for each in suspended.findings if "CONT" in each["advice"]]) == (
            "clean",
            [],
        )
        (task,) = children_of(daemon)
        assert is_stopped(task)
        lab.run("scontrol", "resume", job)
        # A cancel can overtake the resume, and slurmd kills a suspended job at once.
        wait_for(lambda: not is_stopped(task), "the job to go on")
        lab.run("scancel", job)
        time.sleep(5)
        assert [doctor.explain(pid).status for pid in (lab.pid, lab.slurmd.pid, daemon)] == ["clean"] * 3
        assert lab.state(job) == "COMPLETING"


def test_a_stripped_controller_is_not_called_clean(doctor):
    with faults.cluster(STRIPPED, QUICK) as lab:
        doctor.assert_clean(lab.pid)
        with faults.unaccounted_jobs(lab, faults.stopped(lab.accounting.slurmdbd.pid), 5):
            queued = faults.sdiag(lab, "DBD Agent queue size")
            result = doctor.explain(lab.pid)
            assert (result.codes, result.finding("dbd-backlog")["queued"]) == ({"dbd-backlog"}, queued)
        with faults.hung_script(lab) as (job, _):
            time.sleep(6)
            assert doctor.explain(lab.pid).finding("stuck-completing")["job_ids"] == [job]
            untyped = doctor.gdbext(
                "hang-explain", "-p", lab.pid, "--watch", 1, "--profile", shipped("24.11.5")
            )
            assert untyped.unchecked_codes > {"profile-refused"}


def test_slurmd_waits_for_that_task_even_while_it_looks_at_the_step_again(lab, system_gdbext):
    with faults.undying_task(lab) as (job, daemon, _):
        time.sleep(6)
        assert lab.run("squeue", "-hj", job, "-o", "%T").strip() == "COMPLETING"
        result = caught_in("stepd_available", system_gdbext, "hang-explain", lab.slurmd.pid, "--watch", 1)
    found = result.finding("stuck-completing")
    assert (found["step_id"], found["pid"]) == (f"{job}.batch", daemon)
