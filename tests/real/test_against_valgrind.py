"""leak-scan on one real controller, and valgrind on another that did the same work."""

import re
import subprocess

from tests.support import launcher, losing
from tests.support.slurm_lab import SlurmLab
from tests.support.tools import need

LOSERS = 5


def load(lab):
    lab.hold_many_jobs(50)
    for _ in range(3):
        lab.submit("--gres=gpu:2", "-N2")
    lab.run("scancel", lab.submit("--hold"))


def valgrind_counts(gdb, folder, lose):
    """Blocks lost directly and indirectly, before and after the loss."""
    pipes = f"--vgdb-prefix={folder}/vgdb"
    wrapper = [need("valgrind"), pipes, "--child-silent-after-fork=yes", "--undef-value-errors=no"]
    with SlurmLab(folder / "checked", slurmd=False, wrapper=wrapper) as lab:
        load(lab)
        look = "monitor leak_check summary"
        steps = (f"target remote | vgdb {pipes} --pid={lab.pid}", look, f"source {lose}", look, "kill")
        line = [gdb, "-nx", "-batch", lab.build.controller, *(part for s in steps for part in ("-ex", s))]
        said = subprocess.run(line, capture_output=True, text=True, timeout=180).stderr
    counts = re.findall(r"(?:definitely|indirectly) lost: .* in ([\d,]+)", said)
    assert len(counts) == 4, said
    direct, indirect, later_direct, later_indirect = (int(count.replace(",", "")) for count in counts)
    return (direct, indirect), (later_direct, later_indirect)


def counts(scan):
    assert not scan["unchecked"]
    return tuple(
        sum(row[key] for row in scan["tables"]["groups"]) for key in ("direct_blocks", "indirect_blocks")
    )


def test_both_call_the_same_blocks_lost(system_gdbext, tmp_path):
    lose = losing.script(tmp_path, LOSERS)
    with SlurmLab(tmp_path / "plain", slurmd=False) as lab:
        load(lab)
        steps = ("leak-scan --json", f"source {lose}", "leak-scan --json", "kill")
        healthy, leaking = launcher.records(system_gdbext.batch(*steps, target=("-p", lab.pid)).stdout)
    before, after = valgrind_counts(system_gdbext.gdb.path, tmp_path, lose)
    assert sum(counts(healthy)) <= sum(before)
    gained = [new - old for old, new in zip(counts(healthy), counts(leaking))]
    assert gained == [new - old for old, new in zip(before, after)]
    assert gained[0] == LOSERS and "job_details" in leaking["tables"]["groups"][0]["name"]
