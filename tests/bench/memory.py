"""Commands with 12% of the daemon's memory to spare, against the same with plenty."""

from tests.bench._timing import best_of, compare, show
from tests.support.cgroups import MemoryCgroup, resident_bytes
from tests.support.launcher import Gdbext
from tests.support.samples import Sample
from tests.support.slurm_lab import SlurmLab

_TOO_LONG_TO_REPEAT = 120


def _both_ways(name, pid, cgroup, command):
    gdbext = Gdbext()
    line, environment = gdbext.command_line(*command.split(), "-p", pid), gdbext.environment()
    resident = resident_bytes(pid)
    cgroup.limit_to(1.12 * resident)
    short = best_of(line, 1, env=environment, preexec_fn=cgroup.join)
    assert cgroup.kills == 0
    cgroup.limit_to(100 * resident)
    show(f"{name}, {resident // 10**6} MB: {command}", short)
    if short < _TOO_LONG_TO_REPEAT:
        compare("over the time with plenty", short / best_of(line, 1, env=environment))


def run(folder):
    with (
        MemoryCgroup() as cgroup,
        Sample("safety/filler", "blocks=30000000", preexec_fn=cgroup.join) as sample,
    ):
        for command in ("leak-scan", "heap-summary --attach", "triage", "leak-walk list_head"):
            _both_ways("30 million blocks", sample.pid, cgroup, command)
    with MemoryCgroup() as cgroup, SlurmLab(folder, slurmd=False, wrapper=cgroup.wrapper) as lab:
        lab.hold_many_jobs(100_000)
        for command in ("leak-walk node_usage", "leak-scan", "triage"):
            # It needs more than 12% itself to save its state, and does that at least every five minutes.
            lab.submit("--hold")
            lab.wait_until_saved(20 * 10**6)
            _both_ways("slurmctld", lab.pid, cgroup, command)
