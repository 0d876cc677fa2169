"""The sample controllers."""

import json
import shutil
import subprocess

from tests.contract.product import record_of
from tests.contract.scenarios.steps import ask, on_crash, on_snapshot
from tests.support.samples import Sample, built

CHECKS = ("slurm-check", "slurm-jobs", "slurm-nodes", "slurm-gres", "slurm-allocs")
WALKS = ("nodes: leak-walk node_usage", "gres: leak-walk gres")
VIEWS = (
    *CHECKS,
    *WALKS,
    "one: slurm-jobs 101",
    "steps: slurm-jobs --steps --state R --node n1 --partition main",
    "one: slurm-gres 101",
    "some: slurm-nodes --node n[1-2] --partition main",
    *(f"{by}: slurm-allocs --by {by}" for by in ("partition", "node", "user", "job")),
    "slurm-bitmap idle_node_bitmap",
    "hosts: slurm-bitmap idle_node_bitmap --hosts",
    "list: leak-walk job_list",
)
HEAP = ("heap-summary", "leak-scan", "heap-owners", "triage")
LEAKS = "leak copies=40 lost_job_lists=7 lost_step_lists=3"


def controller(release, switches, *commands):
    return on_snapshot(f"slurm-{release}/slurmctld {switches}", *commands)


def stripped(product, folder):
    copy = shutil.copytree(built("slurm-24.11.5/slurmctld").parent, folder / "slurm")
    subprocess.run(["strip", *copy.iterdir()], check=True)
    with Sample(copy / "slurmctld") as sample:
        yield from ask(product, ("-p", sample.pid), [*CHECKS, *WALKS, "triage --no-watch"])


def guard_until_time(product, folder):
    for variant, release, switches in [
        ("healthy", "14.03.5", ()),
        ("at-risk", "14.03.5", ["stepless"]),
        ("fixed", "21.08.8", ()),
    ]:
        with Sample(f"slurm-{release}/slurmctld", *switches) as sample:
            yield variant, product.record("slurm-guard", "--for", "0.1s", "-p", sample.pid)


def guard_starting_the_daemon(product, folder):
    program = built("slurm-14.03.5/slurmctld")
    done = product.shell("slurm-guard", "--json", "--repair", "--", program, "stepless", "end=107")
    # The daemon shares the guard's output.
    yield "", json.loads(done.stdout.splitlines()[-1])


def guard_at_work(product, folder):
    for variant, options in (("repairs", ["--repair"]), ("catches", [])):
        with Sample("slurm-14.03.5/slurmctld", "stepless") as sample:
            guard = product.start("slurm-guard", "--json", "--for", "2m", *options, "-p", sample.pid)
            # Its breakpoints are set by the time it lets the daemon answer.
            next(line for line in guard.stderr if "watching" in line)
            sample.send(f"end {sample.truth['stepless_job']}")
            sample.send("exit 0")
            yield variant, record_of(guard)


SCENARIOS = {
    "slurm-2.2": controller("2.2.4", "", *VIEWS),
    "slurm-24.11": controller("24.11.5", "two_gres", *VIEWS, *HEAP, "hang-explain", "crash-explain"),
    "slurm-leak": controller("2.2.4", LEAKS, *WALKS, *HEAP),
    "slurm-stepless": controller("14.03.5", "stepless two_gres", "slurm-check", "slurm-gres", "triage"),
    "slurm-cycle": controller("24.11.5", "cycle", *CHECKS),
    "slurm-dangling": controller("21.08.8", "dangling", *CHECKS, *WALKS),
    "slurm-freed-job": controller("24.11.5", "freed_job", *CHECKS),
    "slurm-freed-list": controller("2.2.4", "freed_node_list", *CHECKS, *WALKS),
    "slurm-wild": controller(
        "24.11.5", "wild_bitmap stale_usage_job", *CHECKS, "slurm-bitmap '*(bitstr_t **)0x1008'"
    ),
    "slurm-absurd": controller("24.11.5", "absurd_node_count", *CHECKS),
    "slurm-locked": controller("24.11.5", "locked stale_usage_job", *CHECKS, *WALKS),
    "slurm-stripped": stripped,
    "slurm-crash": on_crash("slurm-14.03.5/slurmctld stepless", "end 107", "crash-explain", "triage"),
    "guard-timed": guard_until_time,
    "guard-starts": guard_starting_the_daemon,
    "guard": guard_at_work,
}
