"""The four exit codes, in the shell and in `$_gdbext_status`. Every scenario's runs check them too."""

import pytest

from tests.support.samples import Sample

CASES = [
    (0, "", "slurm-check"),
    (1, "cycle", "slurm-check"),
    (2, "", "slurm-check --no-such-flag"),
    (2, "", "slurm-jobs 999"),
    (3, "locked", "slurm-check"),
]


@pytest.mark.parametrize(("code", "switch", "command"), CASES)
def test_a_run_on_a_controller(current, code, switch, command):
    with Sample("slurm-24.11.5/slurmctld", *switch.split()) as sample:
        done = current.shell(*command.split(), "-p", sample.pid)
        inside = current.batch(("-p", sample.pid), command, "print $_gdbext_status")
    assert done.returncode == code
    assert f"$1 = {code}" in inside.stdout.splitlines()


@pytest.mark.parametrize("arguments", ["no-such-command", "leak-scan", "leak-scan -c no-such-core"])
def test_wrong_usage_prints_no_record(current, arguments):
    done = current.shell(*arguments.split(), "--json")
    assert (done.returncode, done.stdout) == (2, "")


def test_the_flag_overrides_the_variable_that_names_gdb(current):
    with Sample("slurm-24.11.5/slurmctld") as sample:
        line, missing = ("slurm-nodes", "-p", sample.pid), {"GDBEXT_GDB": "/no/such/gdb"}
        assert current.shell(*line, **missing).returncode == 2
        assert current.shell(*line, "--gdb", current.gdb, **missing).returncode == 0
