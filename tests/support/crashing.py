"""Cores of the crashing samples, and many of them explained by one gdb."""

import subprocess

import pytest

from tests.support.launcher import records
from tests.support.samples import allow_cores, built


def kernel_core(program, command, folder, switches=()):
    folder.mkdir(parents=True)
    subprocess.run(
        [program, *switches],
        input=f"{command}\n".encode(),
        cwd=folder,
        capture_output=True,
        preexec_fn=allow_cores,
    )
    return next(folder.glob("core*"), None)


def core_of(sample, command, folder):
    """The kernel's own core, or gdb's where the host sends cores elsewhere."""
    program = built(f"faults/{sample}")
    core = kernel_core(program, command, folder)
    if core is None:
        core = folder / "core"
        (folder / "input").write_text(f"{command}\n")
        line = ["gdb", "-nx", "-batch", "-ex", "run < input", "-ex", "gcore core", program]
        subprocess.run(line, cwd=folder, capture_output=True)
    return core if core.exists() else pytest.fail(f"{sample} survived `{command}`")


def explain_all(gdbext, sample, cores):
    """By the keys of `cores`. Starting gdb is most of the cost of a small core."""
    commands = [line for core in cores.values() for line in (f"core-file {core}", "crash-explain --json")]
    # Most hosts lack the C library's debug info, which also takes long to read.
    done = gdbext.batch(
        "set debug-file-directory /nonexistent", *commands, target=[built(f"faults/{sample}")]
    )
    found = records(done.stdout)
    assert len(found) == len(cores), done.stderr[-2000:]
    return dict(zip(cores, found))
