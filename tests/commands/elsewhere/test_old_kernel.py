"""gdbext on what Linux 3.10 offers. targets/elsewhere/old_kernel.c hides the rest from it."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.cases import case
from tests.support.planted_leaks import LEAKS, assert_finds_what_was_planted, planted
from tests.support.private_libc import Installation
from tests.support.processes import children_of
from tests.support.samples import Sample, built
from tests.support.tools import ROOT


@pytest.fixture(scope="module")
def old():
    """The environment. glibc would ask for rseq before the preloaded library can refuse it."""
    return {"LD_PRELOAD": str(built("elsewhere/old_kernel.so")), "GLIBC_TUNABLES": "glibc.pthread.rseq=0"}


def python(script, old):
    done = subprocess.run([sys.executable, "-c", script], env=old, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_later_features_are_hidden(old):
    script = """import os
for ask in (lambda: os.memfd_create("x"), lambda: os.readlink("/proc/thread-self"),
            lambda: os.open("/tmp", os.O_TMPFILE | os.O_RDWR)):
    try: ask()
    except OSError as error: print(type(error).__name__)
print("NSpid" in open("/proc/self/status").read(), "MemAvailable" in open("/proc/meminfo").read())"""
    assert python(script, old) == ["OSError", "FileNotFoundError", "IsADirectoryError", "False", "False"]


def test_leaks_are_counted_live_attached_and_from_a_snapshot(system_gdbext, old, tmp_path):
    with planted(*LEAKS) as sample:
        assert system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core", env=old).status == "clean"
        for target in (("-p", sample.pid), ("-p", sample.pid, "--attach"), ("-c", tmp_path / "core")):
            scan = system_gdbext("leak-scan", *target, env=old)
            assert_finds_what_was_planted(scan.summary, sample)
            assert not scan.unchecked
    assert [path.name for path in tmp_path.iterdir()] == ["core"]


def test_a_leak_is_traced_after_an_upgrade(system_gdbext, old, tmp_path):
    installed = Installation(tmp_path / "sbin")
    with installed.start("leak") as sample:
        installed.upgrade_all()
        result = system_gdbext("leak-trace", "--count", 10, "--wait", "0.1s", "-p", sample.pid, env=old)
    assert "lose_a_name" in result.finding("leak-site")["message"]


def test_the_holder_of_a_file_lock_is_found(system_gdbext, old):
    with case("stalls", "file-lock") as sample:
        result = system_gdbext("hang-explain", "-p", sample.pid, "--watch", "0.3", env=old)
    assert "while it holds the lock on /tmp/gdbext-lock" in result.finding("blocked-in-call")["message"]


def test_a_request_that_may_be_unanswered_is_not_clean(system_gdbext, old):
    with case("untaken", "unanswered") as stuck, case("untaken", "unanswered-ok") as healthy:
        time.sleep(1)
        doubtful, clean = (
            system_gdbext("hang-explain", "-p", each.pid, "--watch", "0.5", env=old)
            for each in (stuck, healthy)
        )
    # The kernel's clock may tick between the connection and the request, which then settles it.
    assert doubtful.unchecked_codes | doubtful.codes in ({"sockets-unread"}, {"request-unanswered"})
    assert clean.status == "clean"


def test_traffic_is_seen_without_its_counters(old):
    script = """import os, socket, time
from gdbext.linux import sockets
server = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(server.getsockname())
accepted, _ = server.accept()
def look():
    time.sleep(0.2)
    return sockets.read(os.getpid())[os.fstat(accepted.fileno()).st_ino].traffic
unused = look()
client.send(b"a")
first, idle = look(), look()
client.send(b"b")
print(unused, first.received_bytes, first.mark == idle.mark, idle.mark == look().mark)"""
    assert python(script, old) == ["None", "0", "True", "False"]


def test_the_owners_of_locks_are_found_in_a_container(system_gdbext, old, namespaces):
    inside = ("--pid", "--mount-proc", "--kill-child", built("faults/64/hangs"), "deadlock")
    with Sample(Path(shutil.which("unshare")), *inside) as container:
        (pid,) = children_of(container.pid)
        result = system_gdbext("hang-explain", "-p", pid, "--watch", "0.3", env=old)
    assert result.codes == {"deadlock"}
    assert sorted(result.finding("deadlock")["tids"]) == sorted(
        container.truth[each] for each in ("first", "second")
    )


def test_a_dead_file_system_hides_only_its_own_descriptors(old):
    script = """import os, time
from gdbext.linux import open_files
dead, pipe, other = os.open("/dev/null", 0), os.pipe()[0], os.open("/etc/passwd", 0)
describe, open_files._PATIENCE = open_files._describe, 0.2
open_files._describe = lambda pid, each: time.sleep(60) if each.number == dead else describe(pid, each)
kinds = {each.descriptor: each.kind for each in open_files.read(os.getpid())}
print(kinds[dead], kinds[pipe], kinds[other])"""
    assert python(script, old) == ["unresponsive", "pipe", "file"]
