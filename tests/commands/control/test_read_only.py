"""No reading command, and no expression given to one, runs or changes a live process.

The kernel is the witness: the bytes of the process's memory, and how often each thread has had a CPU.
"""

import hashlib
import re
import shlex
from pathlib import Path

import pytest

from gdbext.commands import catalogue
from gdbext.commands.declaration import Needs
from tests.support.processes import status_field
from tests.support.running import assert_left_alone, changed_code
from tests.support.samples import Sample
from tests.support.tools import LOADER, wait_for

READING = {name: command for name, command in catalogue.commands().items() if command.needs is Needs.MEMORY}
TAKE_EXPRESSIONS = [
    name for name, command in READING.items() if any(a.completes == "expression" for a in command.arguments)
]
IN_C = [
    "malloc(1)",
    "(malloc)(1)",
    "(0, malloc)(1)",
    "(&malloc)[0](1)",
    "((void *(*)(long))$pc)(1)",
    "$pc(1)",
    "select_ops->will_run(1, 0)",
    "lock_slurmctld()",
    "node_record_count = 0",
    "node_record_count++",
    "node_record_count >>= 1",
    "node_record_count <<= 1",
    "node_record_count |= 1",
    "{int}&node_record_count = 0",
    "$sp = 0",
    "$pc += 1",
    # gdb calls the process's malloc to give each of these an address.
    '"text"',
    "*{1, 2}",
    "&{1, 2}[0]",
    "(long *){1, 2}",
    "{1, 2} + 1",
]
# These call operators, with no bracket to give that away.
IN_CXX = ["shelf[0]", "*shelf", "shelf->size", "shelf + 1", "shelf == shelf", "shelf + shelf"]


def witness(pid):
    """The process must be stopped."""
    digest = hashlib.sha256()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE):
            memory.seek(int(start, 16))
            digest.update(memory.read(int(end, 16) - int(start, 16)))
    switches = {
        task.name: re.findall(r"ctxt_switches:\s*(\d+)", (task / "status").read_text())
        for task in Path(f"/proc/{pid}/task").iterdir()
    }
    return digest.hexdigest(), changed_code(pid), switches


def state(gdb, pid):
    gdb("flushregs")
    return gdb("thread apply all info registers"), *witness(pid)


def test_the_witness_sees_writes(system_gdbext):
    with Sample("busy") as sample, system_gdbext.prompt("-p", sample.pid) as gdb:
        states = [state(gdb, sample.pid)]
        for command in ("set var history = 8", "set var $r11 = 12345"):
            gdb(command)
            states.append(state(gdb, sample.pid))
            assert states[-1] != states[-2]


def test_reading_commands_and_printers_leave_no_trace(gdbext):
    quiet = {
        "GLIBC_TUNABLES": "glibc.pthread.rseq=0"
    }  # or the kernel writes each thread's CPU into its memory
    sample = Sample("slurm-14.03.5/slurmctld", "leak", "copies=3", "stepless", "copy_in_use", env=quiet)
    threads = [task.name for task in Path(f"/proc/{sample.pid}/task").iterdir()]
    wait_for(lambda: all(status_field(thread, "State") == "S" for thread in threads), "it to be idle")
    with sample, gdbext.prompt("-p", sample.pid, "-x", LOADER) as gdb:
        before = state(gdb, sample.pid)
        lines = [f"{name} job_list" if name in TAKE_EXPRESSIONS else name for name in READING]
        for line in [*lines, "leak-walk node_usage", "leak-walk gres", "slurm-jobs 101", "print job_list"]:
            assert "Traceback" not in gdb(line)
            after = state(gdb, sample.pid)
            # These let the idle daemon run between their samples, and gdb numbers its threads anew.
            watches = line in ("hang-explain", "triage", "slurm-diag")
            assert after[1:3] == before[1:3] if watches else after == before, line
            before = after


@pytest.mark.parametrize(
    "program, expressions", [("slurm-14.03.5/slurmctld", IN_C), ("operators", IN_CXX)], ids=["c", "c++"]
)
def test_expressions_with_side_effects_are_refused(gdbext, program, expressions):
    assert TAKE_EXPRESSIONS
    with Sample(program) as sample:
        with gdbext.prompt("-p", sample.pid, "-x", LOADER) as gdb:
            gdb("set language " + ("c" if expressions is IN_C else "c++"))
            before = state(gdb, sample.pid)
            for expression in expressions:
                for name in TAKE_EXPRESSIONS:
                    assert "Traceback" not in gdb(f"{name} {shlex.quote(expression)}")
                    assert "= 2" in gdb("print $_gdbext_status"), (name, expression)
                assert state(gdb, sample.pid) == before, expression
            assert "is on" in gdb("show may-write-memory")
        sample.ask("count")


def test_the_launcher_s_gdb_refuses_them_too(gdbext):
    with Sample("slurm-14.03.5/slurmctld") as sample:
        done = gdbext.run("slurm-bitmap", "(0, lock_slurmctld)(1)", "--attach", "-p", sample.pid)
        assert done.returncode == 2
        assert_left_alone(sample.pid)
        sample.ask("end 101")  # it would wait for ever for the locks
