"""slurm-check stays silent on a healthy, real controller, whatever it is in the middle of."""

import collections
import contextlib
import random
import threading

from tests.support import launcher
from tests.support.slurm_lab import CONDA, HOST, SlurmLab
from tests.support.tools import wait_for

LOOKS = 200
# One gdb looks many times, letting the controller run in between: attaching anew would take most of the time.
LOOKER = """
import os, signal, threading
gdb.execute("handle SIGSTOP nopass")
gdb.execute("handle SIGPIPE SIGHUP SIGUSR1 SIGUSR2 SIGALRM nostop noprint pass")
for look in range(60):
    threading.Timer(0.06, os.kill, (gdb.selected_inferior().pid, signal.SIGSTOP)).start()
    gdb.execute("continue", to_string=True)
    gdb.execute("slurm-check --json")
"""
SHRINKING = (
    *(f"NodeName=s{n} NodeAddr=127.0.0.1 CPUs=4 RealMemory=4000 Gres=gpu:a100:4 State=CLOUD" for n in "1234"),
    "PartitionName=shrink Nodes=s[1-4] MaxTime=INFINITE",
    "SuspendTimeout=1",
)


class Churn(threading.Thread):
    def __init__(self, lab):
        super().__init__()
        self.lab = lab
        self.random = random.Random(7)
        self.is_over = threading.Event()
        self.done = collections.Counter()
        self.actions = [
            self.submit,
            self.array,
            self.steps,
            self.cancel,
            self.requeue,
            self.suspend,
            self.resize,
        ]
        self.actions += [self.submit, self.cancel, self.drain]
        if lab.build == CONDA:  # from 23.11 it starts a new process, so there it comes between the looks
            self.actions.append(self.reconfigure)

    def run(self):
        while not self.is_over.is_set():
            for action in self.random.sample(self.actions, len(self.actions)):
                self.done[action.__name__] += bool(action())

    def _control(self, *arguments):
        return self.lab.succeeds("scontrol", *arguments)

    def _some_job(self, *selection):
        jobs = self.lab.run("squeue", "-h", "-o", "%A", *selection, check=False).split()
        return self.random.choice(jobs) if jobs else "0"

    def _sbatch(self, *options, script="sleep 900"):
        # Requeuing a job with gres before its nodes have booted really loses the gres; see below.
        # An exclusive job has all of its nodes' gres.
        if "live" not in options and any("gpu" in option or option == "--exclusive" for option in options):
            options += ("--no-requeue",)
        return self.lab.succeeds("sbatch", "-o", "/dev/null", *options, "--wrap", script)

    def submit(self):
        shape = self.random.choice(
            ["-N3 --gres=gpu:2", "-n20", "--exclusive", "-N2 --gpus=3", "-N4 --mem=900"]
        )
        return self._sbatch(*shape.split())

    def array(self):
        return self._sbatch("--array=1-4", "--gres=gpu:a100:1")

    def steps(self):
        srun = f"{self.lab.build.clients}/srun -n1"
        script = (
            f"{srun} --gres=gpu:1 sleep 0.3; {srun} --overlap sleep 1 & {srun} --gres=none sleep 1; sleep 1"
        )
        return self._sbatch("-p", "live", "-n2", "--gres=gpu:1", script=script)

    def cancel(self):
        return self.lab.succeeds("scancel", *{self._some_job("-p", "main") for _ in range(3)})

    def requeue(self):
        return self._control("requeue", self._some_job("-t", "R,CF"))

    def suspend(self):
        self._control("resume", self._some_job("-t", "S"))
        return self._control("suspend", self._some_job("-t", "R", "-w", HOST))

    def resize(self):
        """Shrinks one job by a node at a time, on nodes of its own so that it never waits."""
        job, _, nodes = self.lab.run(
            "squeue", "-hp", "shrink", "-t", "R,CF", "-o", "%A %D", check=False
        ).partition(" ")
        if job and int(nodes) > 1:
            return self._control("update", f"jobid={job}", f"numnodes={int(nodes) - 1}")
        self.lab.succeeds("scancel", "-p", "shrink")
        self._sbatch("-p", "shrink", "-N4", "--gres=gpu:2")
        return False

    def drain(self):
        node, state = (
            f"n{self.random.randint(1, 16)}",
            self.random.choice(["drain", "down", "resume", "resume"]),
        )
        return self._control("update", f"nodename={node}", f"state={state}", "reason=churn")

    def reconfigure(self):
        return self.random.random() < 0.5 and self._control("reconfigure")


def test_no_rule_fires_under_churn(system_gdbext, tmp_path):
    (tmp_path / "looker.py").write_text(LOOKER)
    looks = []
    with SlurmLab(tmp_path, settings=SHRINKING) as lab:
        churn = Churn(lab)
        churn.start()
        try:
            for _ in range(12):
                done = system_gdbext.batch(f"source {tmp_path}/looker.py", target=("-p", lab.pid))
                looks += launcher.records(done.stdout)
                settled = [look for look in looks if not look["summary"]["provisional"]]
                if len(settled) >= LOOKS and all(churn.done[action.__name__] for action in churn.actions):
                    break
                if lab.build != CONDA:
                    lab.run("scontrol", "reconfigure")
        finally:
            churn.is_over.set()
            churn.join()
    assert len(settled) >= LOOKS, done.stderr
    assert all(churn.done[action.__name__] for action in churn.actions), churn.done
    assert len({look["summary"]["jobs"] for look in looks}) > 10
    alarms = [f["message"] for look in looks for f in look["findings"] if f["severity"] != "note"]
    assert not alarms, "\n".join(dict.fromkeys(alarms))
    assert not {
        gap["message"] for look in settled for gap in look["unchecked"] if gap["code"] != "provisional"
    }


@contextlib.contextmanager
def lost_gpu(folder):
    """A real bug of 22.05, which sinfo confirms. Yields the controller's pid."""
    with SlurmLab(folder, CONDA, slurmd=False) as lab:
        job = lab.submit("--gres=gpu:1", "-w", "n1")
        lab.wait_until(job, "CONFIGURING")
        lab.run("scontrol", "requeue", job)
        lab.run("scontrol", "update", f"job={job}", "starttime=now")
        lab.wait_until(job, "CONFIGURING")
        lab.run("scancel", job)
        lab.wait_until(job, "CANCELLED")
        assert lab.run("sinfo", "-hNn", "n1", "-O", "gresused").strip() == "gpu:a100:1(IDX:0)"
        yield lab.pid


def test_a_gpu_that_slurm_really_loses_is_found(system_gdbext, tmp_path):
    with lost_gpu(tmp_path) as pid:
        result = wait_for(lambda: (look := system_gdbext("slurm-check", "-p", pid)).codes and look, "a look")
    assert result.finding("gres-count")["node"] == "n1"
