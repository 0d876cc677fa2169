"""The daemons of a real node."""

import os
import signal
import subprocess
from pathlib import Path

from tests.support.slurm_lab import SlurmLab
from tests.support.tools import wait_for

# With SIGCHLD ignored the kernel discards a task's status, and up to 23.11 the step daemon waits for it for ever.
PLUGIN = """
#include <signal.h>
const char plugin_name[] = "drop", plugin_type[] = "spank";
const unsigned plugin_version = 22 << 16 | 5 << 8 | 8;
int slurm_spank_task_post_fork(void *spank, int argc, char **argv) { signal(SIGCHLD, SIG_IGN); return 0; }
"""


def daemons(lab, name):
    """Those of this lab, whose configuration is in its folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "comm").read_text() == f"{name}\n" and str(lab.folder).encode() in (
                process / "environ"
            ).read_bytes():
                found.append(int(process.name))
        except OSError:
            continue
    return found


def test_slurmd_and_the_step_daemon_of_a_running_job_are_clean(system_gdbext, tmp_path):
    with SlurmLab(tmp_path) as lab:
        lab.wait_until(lab.submit("-p", "live", script="sleep 300"), "RUNNING")
        pids = wait_for(lambda: daemons(lab, "slurmstepd"), "the step daemon") + daemons(lab, "slurmd")
        results = [system_gdbext("hang-explain", "-p", pid) for pid in pids]
    assert [result.status for result in results] == ["clean", "clean"], results


def test_a_step_daemon_that_waits_for_a_task_that_is_gone(system_gdbext, tmp_path):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "drop.so"],
        input=PLUGIN,
        text=True,
        check=True,
    )
    (tmp_path / "plugstack.conf").write_text(f"optional {tmp_path}/drop.so\n")
    with SlurmLab(tmp_path / "lab", settings=[f"PlugStackConfig={tmp_path}/plugstack.conf"]) as lab:
        lab.submit("-p", "live", script="sleep 1")
        (pid,) = wait_for(lambda: daemons(lab, "slurmstepd"), "the step daemon")
        try:
            wait_for(lambda: int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) > 5e8, "it to spin")
            finding = system_gdbext("triage", "-p", pid, "--watch", "1").finding("spinning")
        finally:
            os.kill(pid, signal.SIGKILL)
    assert (finding["call"], finding["error"]) == ("wait4", "ECHILD")
