"""Each check of doctor fires, and its fix works. Settings that we may not change are faked as files."""

import contextlib
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gdbext.doctor import cores
from tests.support.profiles import shipped
from tests.support.samples import Sample, allow_cores, built
from tests.support.slurm_lab import STRIPPED, SlurmLab
from tests.unit.doctor.hosts import judged

SAMPLE = "slurm-14.03.5/slurmctld"


def results(result):
    return {row["check"]: row["result"] for row in result.tables["checks"]}


def test_a_ready_machine_and_daemon_pass(gdbext, tmp_path):
    with Sample(SAMPLE, preexec_fn=allow_cores, cwd=tmp_path) as sample:
        checks = results(gdbext("doctor", "-p", sample.pid))
        assert sample.state() == "S"
    assert {checks[name] for name in ("gdb", "gdb's Python", "heap kernel", "ptrace", "debug info")} == {"ok"}


@pytest.mark.parametrize(
    ("script", "code"),
    [
        (None, "gdb-missing"),
        ("exit 1", "gdb-broken"),
        ("echo 'GNU gdb (GDB) Red Hat Enterprise Linux 7.6.1-120.el7'", "gdb-too-old"),
        (
            "echo 'GNU gdb (Debian 13.1-3) 13.1'; echo 'Python scripting is not supported'",
            "gdb-without-python",
        ),
        ("echo 'GNU gdb (GDB) 8.3'; echo 'gdbext-python: 2.7.5'", "gdb-python-too-old"),
        ("echo 'GNU gdb (GDB) 9.2'; echo 'gdbext-python: 3.8.1'; echo ImportError", "gdbext-does-not-load"),
    ],
)
def test_an_unfit_gdb(system_gdbext, tmp_path, script, code):
    if script:
        (tmp_path / "gdb").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "gdb").chmod(0o755)
    result = system_gdbext("doctor", "--gdb", tmp_path / "gdb")
    assert result.finding(code)["severity"] == "error"
    assert "ptrace" in results(result)


def test_a_package_that_gdb_s_python_cannot_import_is_named(system_gdbext, tmp_path):
    """As one that was installed for a newer Python."""
    (tmp_path / "pygments.py").write_text("this is no Python that gdb knows")
    (tmp_path / "gdb").write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path} exec {system_gdbext.gdb.path} "$@"\n')
    (tmp_path / "gdb").chmod(0o755)
    finding = system_gdbext("doctor", "--gdb", tmp_path / "gdb").finding("packages-missing")
    assert finding["severity"] == "note" and "pygments" in finding["message"]
    assert {"pip", "install", "pygments"} <= set(finding["fix"].split())


@contextlib.contextmanager
def stripped_controller(folder):
    with SlurmLab(folder, STRIPPED, slurmd=False) as lab:
        yield lab.pid


def test_a_stripped_controller_s_profile_and_packages_are_named(system_gdbext, tmp_path):
    with stripped_controller(tmp_path) as pid:
        found = system_gdbext("doctor", "-p", pid).finding("no-debug-info")
        refused = system_gdbext("doctor", "-p", pid, "--profile", shipped("24.11.5")).finding("no-debug-info")
    assert found["severity"] == "note" and "the layout profile of 22.05.8 (Debian 12)" in found["message"]
    assert refused["severity"] == "warning" and "it is for Slurm 24.11.5" in refused["message"]
    assert {"apt-get", "slurmctld-dbgsym", "slurm-wlm-basic-plugins-dbgsym"} <= set(found["fix"].split())


def test_a_separate_debug_file_counts(system_gdbext, tmp_path):
    shutil.copytree(built(SAMPLE).parent, tmp_path, dirs_exist_ok=True)
    program, debug = tmp_path / "slurmctld", tmp_path / "slurmctld.debug"
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug}", program], check=True)
    with Sample(program) as sample:
        assert results(system_gdbext("doctor", "-p", sample.pid))["debug info"] == "ok"
        debug.unlink()
        assert "no-debug-info" in system_gdbext("doctor", "-p", sample.pid).codes


def test_a_daemon_that_another_debugger_holds(system_gdbext, controller):
    pid = controller("14.03.5").pid
    with system_gdbext.prompt("-p", pid):
        assert "(gdb)" in system_gdbext("doctor", "-p", pid).finding("already-traced")["message"]


PATTERN = "proc/sys/kernel/core_pattern"
SYSTEMD = {PATTERN: "|/usr/lib/systemd/systemd-coredump %P"}
CONFIG, DROP_IN = "etc/systemd/coredump.conf", "systemd/coredump.conf.d/50-vendor.conf"


@pytest.mark.parametrize(
    ("files", "codes"),
    [
        ({PATTERN: "core"}, []),
        ({PATTERN: "|/usr/lib/systemd/systemd-coredump %P"}, []),
        ({PATTERN: "|/bin/false"}, ["cores-discarded"]),
        ({PATTERN: "|/usr/share/apport/apport %p"}, []),
        ({PATTERN: "|/usr/libexec/abrt-hook-ccpp %s"}, ["cores-discarded"]),
        ({PATTERN: "@/run/systemd/coredump-kernel"}, []),
        ({PATTERN: "", "proc/sys/kernel/core_uses_pid": "1"}, []),
        ({**SYSTEMD, CONFIG: "[Coredump]\nProcessSizeMax=0\nExternalSizeMax=infinity"}, []),
        ({**SYSTEMD, CONFIG: "ExternalSizeMax=0"}, ["cores-discarded"]),
        ({**SYSTEMD, CONFIG: "Storage=journal\nJournalSizeMax=1K"}, ["cores-discarded"]),
        ({**SYSTEMD, CONFIG: "Storage=external", f"usr/lib/{DROP_IN}": "Storage=none"}, ["cores-discarded"]),
        ({**SYSTEMD, f"etc/{DROP_IN}": "", f"usr/lib/{DROP_IN}": "Storage=none"}, []),
        (
            {PATTERN: "|/systemd-coredump", "etc/systemd/coredump.conf": "ExternalSizeMax=1K"},
            ["cores-discarded"],
        ),
        ({PATTERN: "/no/such/folder/core"}, ["core-folder"]),
        ({PATTERN: "core", "proc/PID/coredump_filter": "00000010"}, ["core-filter"]),
    ],
)
def test_where_cores_go(tmp_path, files, codes):
    with Sample(SAMPLE, preexec_fn=allow_cores, cwd=tmp_path) as sample:
        files = {path.replace("PID", str(sample.pid)): text for path, text in files.items()}
        assert list(judged(tmp_path, files, lambda host: cores.check(host, sample.pid))) == codes


@pytest.mark.parametrize(
    ("release", "storage", "gib", "is_kept"),
    [
        (239, "external", 1.5, True),
        (239, "external", 3, False),
        (252, "external", 3, True),
        (252, "external", 40, False),
        (252, "journal", 1, False),
    ],
)
def test_the_limits_that_are_built_into_systemd(tmp_path, release, storage, gib, is_kept):
    files = {**SYSTEMD, f"usr/lib64/systemd/libsystemd-shared-{release}.so": "", CONFIG: f"Storage={storage}"}
    large = f"import mmap; m = mmap.mmap(-1, {int(gib * 2**30)}, 0x4022); print('ready', flush=True); input()"
    with Sample(Path(sys.executable), "-c", large, preexec_fn=allow_cores) as sample:
        assert bool(judged(tmp_path, files, lambda host: cores.check(host, sample.pid))) != is_kept


def test_the_fix_for_a_core_limit_works(tmp_path):
    with Sample(SAMPLE, preexec_fn=allow_cores, cwd=tmp_path) as sample:

        def check():
            return judged(tmp_path, {PATTERN: "core"}, lambda host: cores.check(host, sample.pid))

        resource.prlimit(sample.pid, resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
        subprocess.run(check()["core-limit"].fix.removeprefix("sudo "), shell=True, check=True)
        assert not check()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process that changes its user")
def test_a_daemon_that_dropped_root_and_cannot_write_its_core(tmp_path):
    drop = "import os; os.setgid(65534); os.setuid(65534); print('ready', flush=True); input()"
    with Sample(Path(sys.executable), "-c", drop, preexec_fn=allow_cores, cwd="/") as sample:
        found = judged(tmp_path, {PATTERN: "core"}, lambda host: cores.check(host, sample.pid))
        allowed = [
            list(
                judged(
                    tmp_path,
                    {PATTERN: pattern, "proc/sys/fs/suid_dumpable": "2"},
                    lambda host: cores.check(host, sample.pid),
                )
            )
            for pattern in ("core", f"{tmp_path}/core")
        ]
    assert list(found) == ["core-undumpable", "core-folder"]
    assert allowed == [["core-undumpable", "core-folder"], []]
