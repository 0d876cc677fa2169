"""slurm-jobs and triage on a real controller with 10,000 nodes and 100,000 jobs."""

import subprocess

from tests.bench._timing import best_of, compare, first_release, show
from tests.support.launcher import Gdbext
from tests.support.slurm_lab import SlurmLab
from tests.support.tools import wait_for

NODES, JOBS, RUNNING = 10_000, 100_000, 200
# What anyone would write first: the same fields, one gdb.Value each, and the same JSON at the end.
PLAIN_LOOP = """
import json
job_pointer = gdb.lookup_type("struct job_record").pointer()
numbers = ("job_id", "job_state", "array_job_id", "array_task_id", "user_id", "state_reason", "start_time",
           "total_nodes", "node_cnt_wag", "total_cpus")
rows = []
link = gdb.parse_and_eval("job_list")["head"]
while link:
    job = link["data"].cast(job_pointer).dereference()
    row = {name: int(job[name]) for name in numbers}
    for name in ("name", "partition", "account", "state_desc", "nodes"):
        pointer = job[name]
        row[name] = pointer.string() if pointer else ""
    details = job["details"]
    if details:
        row.update(min_nodes=int(details["min_nodes"]), min_cpus=int(details["min_cpus"]))
    rows.append(row)
    link = link["next"]
print(json.dumps(rows))
"""


def run(folder):
    gdbext, core = Gdbext(), folder / "core"
    (folder / "plain.py").write_text(PLAIN_LOOP)
    with SlurmLab(folder / "lab", nodes=NODES, slurmd=False) as lab:
        lab.submit(f"--array=1-{RUNNING}", "-N20", "--gres=gpu:2")
        wait_for(lambda: not lab.run("squeue", "-ht", "PD"), "the jobs to start", 300)
        lab.hold_many_jobs(JOBS - RUNNING)
        gdbext("snapshot", "-p", lab.pid, "-o", core)
        assert len(gdbext("slurm-jobs", "-c", core).tables["jobs"]) == JOBS

        def ours(*arguments):
            return best_of(gdbext.command_line("slurm-jobs", *arguments), env=gdbext.environment())

        plain_loop = [gdbext.gdb.path, "-nx", "-batch", lab.build.controller, core, "-x", folder / "plain.py"]
        assert subprocess.run(plain_loop, capture_output=True).stdout.count(b'"job_id"') == JOBS
        plain, every_row = best_of(plain_loop), ours("--json", "-c", core)
        as_text, live = ours("-c", core), ours("--all", "-p", lab.pid)
        squeue = best_of([f"{lab.build.clients}/squeue", "--array"], env=lab.environment())
        triage = best_of(gdbext.command_line("triage", "-p", lab.pid), env=gdbext.environment())
        first_triage = first_release(folder)("triage", "-p", lab.pid)
    show("plain gdb.Value loop to JSON, on a snapshot", plain)
    show("slurm-jobs --json, on the same snapshot", every_row)
    show("slurm-jobs as text, on the same snapshot", as_text)
    show("slurm-jobs --all -p, taking its own snapshot", live)
    show("squeue --array", squeue)
    compare("the plain loop over slurm-jobs --json", plain / every_row, at_least=3)
    compare("squeue over slurm-jobs --all -p", squeue / live, at_least=1)
    show("triage -p", triage)
    show("triage -p of 1.0.0", first_triage)
    compare("that of 1.0.0 over ours", first_triage / triage, at_least=2)
