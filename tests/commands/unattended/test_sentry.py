"""sentry keeps what goes wrong, once, and nothing of a healthy daemon."""

import contextlib
import json
import os
import resource
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gdbext.doctor.host import Host
from gdbext.linux import syscalls
from gdbext.sentry import signs
from gdbext.sentry.endings import Ending
from gdbext.sentry.following import Run
from gdbext.sentry.suspicion import LASTS
from tests.support.cases import case
from tests.support.cgroups import MemoryCgroup, resident_bytes
from tests.support.launcher import Gdbext
from tests.support.samples import Sample, allow_cores, core_in
from tests.support.sentries import Sentry, samples_in
from tests.support.tools import pack, wait_for

HANGS, CRASHES = "faults/64/hangs", "faults/64/crashes"
HOST_PID_NAMESPACE = 0xEFFFFFFC  # its inode
GROWER = """
kept = []
while not print("ready", flush=True):
    kept.append(b"x" * int(input()))
"""


def lasting_kinds(pid):
    """Those that one thread or socket shows at every look, with no progress."""
    lookout, looks = signs.Lookout(pid), []
    for turn in range(5):
        looks.append({(sign.kind, sign.of, sign.level) for sign, _ in lookout.look(1000.0 * (turn + 1))})
        time.sleep(0.05)
    return {kind for kind, _, _ in set.intersection(*looks[1:])}


@pytest.mark.parametrize(
    ("program", "mode", "kind"),
    [
        *(("waits", mode, "blocked") for mode in ("static-mutexes", "pi-mutexes", "once", "pool")),
        *(("locks", mode, "blocked") for mode in ("robust", "read-twice")),
        *(("stalls", mode, "blocked") for mode in ("file-lock", "script-stopped")),
        *(("untaken", mode, "backlog") for mode in ("backlog", "unix-backlog", "unread")),
        ("shutdowns", "signal-blocked", "backlog"),
        ("waits", "full-socket", "backlog"),
        ("waits", "spin", "spinning"),
        ("waits", "trylock", "spinning"),
        *(("waits", f"{mode}-ok", None) for mode in ("condition", "pool", "child", "spin")),
        ("untaken", "bursts-ok", None),
        ("stalls", "script-ok", None),
    ],
)
def test_what_proc_shows_of_a_stall(program, mode, kind):
    with case(program, mode) as sample:
        wait_for(lambda: kind in (lasting_kinds(sample.pid) or {None}), f"the signs to be {kind}", 10)


def test_a_near_limit_and_growth_are_signs():
    with Sample(Path(sys.executable), "-c", GROWER) as sample:
        lookout = signs.Lookout(sample.pid)
        assert not [sign for sign, _ in lookout.look(1000) if sign.kind in ("growth", "limit")]
        sample.ask(str(100 << 20))
        resource.prlimit(sample.pid, resource.RLIMIT_NOFILE, (3, 3))
        assert {sign.key for sign, _ in lookout.look(2000)} >= {
            ("growth", "memory"),
            ("limit", "descriptors"),
        }
        lookout.accept_growth()
        assert "growth" not in {sign.kind for sign, _ in lookout.look(3000)}


def test_hangs_are_kept_once_and_healthy_daemons_leave_nothing(system_gdbext, tmp_path):
    """All at once, as each must wait for its suspicion to last."""
    script, textfile = tmp_path / "on incident", tmp_path / "sentry.prom"
    script.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >> {tmp_path}/called\n')
    script.chmod(0o755)
    with contextlib.ExitStack() as stack:
        stuck, stopped, idle = (stack.enter_context(Sample(HANGS, *mode)) for mode in (["deadlock"], [], []))
        working = stack.enter_context(case("spins", "compute-ok"))
        os.kill(stopped.pid, signal.SIGSTOP)
        options = ("--run", f"'{script}' '$HOME; x'", "--textfile", textfile)
        on_stuck = stack.enter_context(Sentry(stuck.pid, tmp_path / "stuck", *options))
        on_stopped = stack.enter_context(Sentry(stopped.pid, tmp_path / "stopped", "--max-size", "1MB"))
        on_healthy = [
            stack.enter_context(Sentry(each.pid, tmp_path / str(each.pid))) for each in (idle, working)
        ]

        record = on_stuck.incident()
        (core,), (text,), (path,) = map(on_stuck.files, ("core", "txt", "json"))
        expected = system_gdbext("triage", "-c", core)
        assert (record["command"], record["summary"]["verdict"]) == ("triage", "stuck")
        assert record["summary"]["signature"] == expected.summary["signature"]
        assert (
            record["summary"]["threads"]["watched_seconds"]
            and record["target"]["host"] == os.uname().nodename
        )
        assert record["target"]["core"] == record["summary"]["incident"]["core"] == str(core)
        assert text.read_text().startswith("hangs is stuck.") and "waits for a lock" in text.read_text()
        assert {stat.S_IMODE(each.stat().st_mode) for each in (core, text, path)} == {0o600}
        called = wait_for(
            lambda: (tmp_path / "called").exists() and (tmp_path / "called").read_text(), "the script"
        )
        assert called == f"$HOME; x\n{path}\n"

        assert {each["code"] for each in on_stopped.incident()["findings"]} >= {
            "process-stopped",
            "core-not-kept",
        }
        assert not on_stopped.files("core") and stopped.state() == "T"
        os.kill(stopped.pid, signal.SIGCONT)
        on_stopped.has_said("has passed")

        time.sleep(LASTS / 2)
        metrics = samples_in(textfile.read_text())
        assert (
            metrics["sentry_open_incidents"] == metrics["verdict stuck"] == metrics["sentry_daemon_up"] == 1
        )
        assert metrics["sentry_threads"] == len(os.listdir(f"/proc/{stuck.pid}/task"))
        assert resident_bytes(on_stuck.process.pid) < 40e6
        summary = on_stuck.end()["summary"]
        assert (summary["captures"], summary["incidents"], on_stuck.process.returncode) == (1, 1, 1)
        ends = [each.end() for each in on_healthy]
        assert [each["status"] for each in ends] == ["clean"] * 2 and ends[0]["summary"]["captures"] == 0
        assert not any(os.listdir(each.folder) for each in on_healthy)


def test_a_crash_is_explained_and_the_next_run_is_followed(tmp_path):
    def start():
        return Sample(CRASHES, cwd=tmp_path, preexec_fn=allow_cores)

    with start() as first, Sentry(first.pid, tmp_path / "sentry") as sentry:
        first.send("chain")
        first.process.wait()
        original = core_in(tmp_path).read_bytes()
        record = sentry.incident()
        assert (record["summary"]["verdict"], record["findings"][0]["code"]) == ("crashed", "null-pointer")
        assert sentry.files("core")[0].read_bytes() == original
        with start() as second:
            sentry.has_said(f"(pid {second.pid})")
            second.send("chain")
            repeat = sentry.incident(2)["summary"]["incident"]
        assert repeat["repeat"] and [repeat["core"]] == list(map(str, sentry.files("core")))
        with start() as third:
            sentry.has_said(f"(pid {third.pid})")
            third.process.terminate()
            sentry.has_said(f"(pid {third.pid}) has ended")
        summary = sentry.end()["summary"]
        assert (summary["restarts"], summary["incidents"]) == (2, 2)


def test_failed_starts_do_not_use_up_the_captures_for_a_crash_with_a_lagging_time(tmp_path):
    def start():
        return Sample(CRASHES, cwd=tmp_path, preexec_fn=allow_cores)

    with start() as first, Sentry(first.pid, tmp_path / "sentry", "--max-captures", "1") as sentry:
        first.process.kill()
        sentry.incident()
        with start() as second:
            sentry.has_said(f"(pid {second.pid})")
            second.process.kill()
            sentry.has_said("keeps ending")
        with start() as third:
            sentry.has_said(f"(pid {third.pid})")
            sentry.process.send_signal(signal.SIGSTOP)
            third.send("chain")
            third.process.wait()
            os.utime(core_in(tmp_path), (time.time() - 300,) * 2)
            sentry.process.send_signal(signal.SIGCONT)
        assert sentry.incident(2)["summary"]["verdict"] == "crashed"
        record = sentry.end()
    assert (record["summary"]["incidents"], record["unchecked"][0]["code"]) == (3, "over-limit")


def test_routine_leaves_a_capture_for_a_hang_and_one_that_is_put_off_shows(tmp_path):
    textfile = tmp_path / "sentry.prom"
    options = "--max-captures", "1", "--check-every", "1s", "--textfile", textfile
    with Sample(HANGS) as sample, Sentry(sample.pid, tmp_path, *options) as sentry:
        wait_for(
            lambda: textfile.exists() and 'verdict="clean"} 1' in textfile.read_text(), "the routine check"
        )
        os.kill(sample.pid, signal.SIGSTOP)
        assert sentry.incident()["summary"]["verdict"] == "stuck"
        os.kill(sample.pid, signal.SIGCONT)
        sentry.has_said("has passed")
        os.kill(sample.pid, signal.SIGSTOP)
        sentry.has_said("the next capture must wait")
        wait_for(lambda: samples_in(textfile.read_text())["sentry_capture_put_off"], "the metric")
        assert [each["code"] for each in sentry.end()["unchecked"]] == ["over-limit"]


def test_a_debugger_at_a_routine_check_is_no_incident(tmp_path):
    with (
        Sample(HANGS) as sample,
        Gdbext().prompt("-p", str(sample.pid)),
        Sentry(sample.pid, tmp_path, "--check-every", "1h") as sentry,
    ):
        sentry.has_said("the routine check is put off")
        assert sentry.end()["summary"]["incidents"] == 0


def test_a_stop_during_a_routine_check_is_no_incident(tmp_path):
    with case("spins", "compute-ok") as sample, Sentry(sample.pid, tmp_path, "--check-every", "1h") as sentry:
        sample.process.terminate()
        sentry.has_said("has ended")
        assert sentry.end()["status"] == "clean" and not os.listdir(sentry.folder)


def test_with_neither_a_log_nor_a_folder_the_site_s_command_still_runs(system_gdbext, tmp_path):
    folder, copy = tmp_path / "kept", tmp_path / "copy"
    with Sample(HANGS) as sample:
        line = system_gdbext.command_line(
            "sentry", "-p", sample.pid, "--dir", folder, "--run", f"sh -c 'cat $0 > {copy}'"
        )
        with subprocess.Popen(line, env=system_gdbext.environment(), stderr=subprocess.PIPE) as sentry:
            try:
                assert b"watching" in sentry.stderr.readline()
                sentry.stderr.close()
                folder.rmdir()
                folder.touch()
                sample.process.kill()
                assert "daemon-killed" in wait_for(lambda: copy.exists() and copy.read_text(), "the command")
            finally:
                sentry.kill()


def test_a_daemon_that_never_runs_is_not_clean(system_gdbext, tmp_path):
    result = system_gdbext("sentry", "-p", "no-such-daemon", "--wait", "--for", "0.2s", "--dir", tmp_path)
    assert result.unchecked_codes == {"never-seen"}


def no_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.mark.parametrize(
    ("number", "code", "words"),
    [(signal.SIGABRT, "no-core", "by its core size limit"), (signal.SIGKILL, "daemon-killed", "SIGKILL")],
)
def test_it_says_why_there_is_no_core(tmp_path, number, code, words):
    with Sample(HANGS, cwd=tmp_path, preexec_fn=no_cores) as sample, Sentry(sample.pid, tmp_path) as sentry:
        os.kill(sample.pid, number)
        (finding,) = sentry.incident()["findings"]
    assert finding["code"] == code and words in finding["message"]


@pytest.mark.parametrize("hiding", ["--bind /dev/null /dev/kmsg", "-t tmpfs none /sys/fs/cgroup"])
def test_a_kill_for_lack_of_memory_is_known_by_the_cgroup_or_the_log(namespaces, tmp_path, hiding):
    if not os.access("/dev/kmsg", os.R_OK):
        pytest.skip("the kernel's log cannot be read")
    if "cgroup" in hiding and os.stat("/proc/self/ns/pid").st_ino != HOST_PID_NAMESPACE:
        pytest.skip("the kernel's log has the host's pids")
    wrapper = ["unshare", "--mount", "sh", "-c", f'mount {hiding} && exec "$@"', "sh"]
    with MemoryCgroup() as cgroup:
        cgroup.limit_to(50e6)
        grower = Sample(Path(sys.executable), "-c", GROWER, preexec_fn=cgroup.join)
        with grower, Sentry(grower.pid, tmp_path, wrapper=wrapper) as sentry:
            grower.send(str(200 << 20))
            assert [each["code"] for each in sentry.incident()["findings"]] == ["killed-for-memory"]


def test_an_exec_is_followed(tmp_path):
    again = "import os, sys; print('ready', flush=True); input(); os.execv('/bin/cat', ['cat'])"
    with Sample(Path(sys.executable), "-c", again) as sample, Sentry(sample.pid, tmp_path) as sentry:
        sample.send("")
        sentry.has_said(f"watching cat (pid {sample.pid})")
        assert sentry.end()["summary"]["incidents"] == 0


def test_a_core_that_systemd_stores_is_waited_for(tmp_path, monkeypatch):
    """The kernel's setting is the whole host's, so this one is a stand-in."""
    pattern, stored = tmp_path / "proc/sys/kernel/core_pattern", tmp_path / "var/lib/systemd/coredump"
    for folder in (pattern.parent, stored):
        folder.mkdir(parents=True)
    pattern.write_text("|/usr/lib/systemd/systemd-coredump %P %u %g %s %t %c %h")
    monkeypatch.setattr(syscalls, "wait_status_of", lambda handle: None)  # as before Linux 6.15
    host = Host(str(tmp_path))
    with Sample(HANGS, preexec_fn=allow_cores) as sample:
        run = Run(sample.pid, host)
        run.remember()
    assert run.has_ended()
    ending = Ending(run, host)
    (stored / f"core.hangs.0.ab12.{sample.pid}0.1700000000000000.zst").write_bytes(b"another's")
    assert not ending.core() and not ending.is_overdue
    core = stored / f"core.hangs.0.ab12.{sample.pid}.1700000000000000.zst"
    core.write_bytes(pack("zstd", b"core"))
    assert wait_for(ending.core, "it to settle") == str(core)


def test_once_keeps_a_stuck_daemon_and_not_a_healthy_one(system_gdbext, tmp_path):
    def once(sample, *options):
        return system_gdbext("sentry", "--once", "-p", sample.pid, "--dir", tmp_path / "kept", *options)

    with (
        Sample(HANGS) as healthy,
        Sample(HANGS, "deadlock") as stuck,
        Sample(HANGS, "pipe", "waiters=2") as slow,
    ):
        assert once(healthy).status == "clean" and not os.listdir(tmp_path / "kept")
        assert once(stuck).codes == {"deadlock"}
        # Only five seconds of watching could tell, so the limit ends triage, and the core is kept all the same.
        hurried = once(slow, "--within", "3s")
        assert hurried.unchecked_codes == {"not-triaged"} and slow.state() == "S"
    (row,) = hurried.tables["incidents"]
    assert json.loads(Path(row["report"]).read_text())["status"] == "incomplete"
    assert system_gdbext("triage", "-c", row["core"]).record["target"]["pid"] == slow.pid


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("-p", "no-such-daemon"), "no process is called"),
        (("--dir", "/tmp"), "others may write"),
        (("--dir", "/proc/none"), "cannot write"),
        (("--run", "mail root | tee"), "no shell"),
        (("--run", "no-such-program"), "not a program"),
        (("--textfile", "metrics.txt"), "*.prom"),
        (("--once", "--textfile", "a.prom"), "keeps no --textfile"),
        (("--every", "1ms"), "100 ms"),
    ],
)
def test_wrong_usage_is_refused_at_once(system_gdbext, tmp_path, options, words):
    done = system_gdbext.run(
        "sentry", "-p", os.getpid(), "--dir", tmp_path, *options, cwd=tmp_path, timeout=30
    )
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_under_the_oldest_python(tmp_path):
    with Sample(HANGS, "deadlock") as stuck:
        assert Gdbext("8.2")("sentry", "--once", "-p", stuck.pid, "--dir", tmp_path / "a").codes == {
            "deadlock"
        }
        watched = Gdbext("8.2")(
            "sentry", "--for", "1s", "--every", "0.2s", "-p", stuck.pid, "--dir", tmp_path / "a"
        )
    assert watched.summary["turns"] > 1 and "gdbext: process" not in watched.stderr
