"""Debian's stripped SEG and modules, healthy and in each faulty state that a log can put them in."""

import contextlib
import os
import signal
import subprocess
import time

import pytest

from tests.support.launcher import records
from tests.support.running import Running
from tests.support.samples import Sample, gcore
from tests.support.seg_lab import STARTED, SegLab, event
from tests.support.tools import wait_for

SCHEDULERS = ("lsf", "pbs", "fork", "sge")
OWN_MOUNTS = ("unshare", "--mount")


@pytest.fixture
def lab(request, tmp_path):
    with SegLab(tmp_path, getattr(request, "param", "lsf")) as made:
        yield made


def on(*schedulers):
    return pytest.mark.parametrize("lab", schedulers, indirect=True)


@pytest.fixture
def check(system_gdbext, lab):
    def run():
        # A snapshot that falls in the microseconds of a poll says so, and asks for another.
        results = (system_gdbext("seg-check", "-p", lab.pid) for _ in range(3))
        return next(result for result in results if "mid-poll" not in result.unchecked_codes)

    return run


def last_snapshot(lab, gdbext):
    """The daemon is gone by the time it is read."""
    gdbext("snapshot", "-p", lab.pid, "-o", lab.folder / "snapshot")
    lab.process.kill()
    lab.process.wait()
    return lab.folder / "snapshot"


def rotate(lab, header, new_log=True):
    """As LSF does. The module finds both files changed, or neither."""
    os.kill(lab.pid, signal.SIGSTOP)
    (lab.logs / "lsb.events.1").write_text(header + lab.log.read_text())
    lab.log.unlink()
    if new_log:
        lab.log.write_text("")
    os.kill(lab.pid, signal.SIGCONT)


@on(*SCHEDULERS)
def test_healthy(lab, check):
    lab.start().wait_for_job(101)
    result = check()
    assert (result.status, result.findings) == ("clean", [])
    summary = result.summary
    assert (summary["scheduler"], summary["activity"], summary["layout"]) == (
        lab.scheduler,
        "waiting",
        "built in",
    )
    assert (summary["log_path"], summary["log_offset_bytes"]) == (str(lab.log), lab.log.stat().st_size)
    assert summary["start_timestamp"] == STARTED + (10 if lab.scheduler == "lsf" else 0)
    [poll] = [row for row in result.tables["callbacks"] if row["is_poll"]]
    assert (poll["queue"], poll["argument"]) == ("timed", summary["state"])
    assert poll["due_in_seconds"] <= 2.1


def test_every_gdb_reads_it_attached_and_from_a_snapshot_and_a_core(gdbext, lab, tmp_path):
    lab.start("-d", tmp_path)
    wait_for(lambda: list(tmp_path.glob("2*")), "the events' file")
    lab.wait_until_asleep()
    os.kill(lab.pid, signal.SIGSTOP)
    attached = gdbext("seg-check", "-p", lab.pid, "--attach")
    core = gdbext("seg-check", "-c", gcore(lab.pid, tmp_path / "core"))
    assert (attached.status, attached.summary["buffer_length_bytes"]) == ("clean", 4096)
    assert core.summary["state"] == attached.summary["state"]
    assert (core.status, core.unchecked_codes) == ("incomplete", {"no-file-information"})
    assert "deleted, rotated or truncated" in core.unchecked[0]["message"]


def test_lsf_grows_its_buffer_for_a_long_line(lab, check):
    lab.append(102, padding=5000)
    lab.start().wait_for_job(102)
    result = check()
    assert (result.status, result.summary["buffer_length_bytes"]) == ("clean", 8192)


def test_lsf_follows_a_proper_rotation(lab, check):
    lab.start().wait_for_job(101)
    rotate(lab, f"#{STARTED + 10}\n")
    lab.append(102, when=STARTED + 20)
    assert check().codes == set()
    lab.wait_for_job(102)
    assert check().status == "clean"


@on("lsf", "sge")
def test_a_rotation_that_the_next_poll_will_notice_is_only_a_note(lab, system_gdbext):
    lab.start().wait_for_job(101)
    os.kill(lab.pid, signal.SIGSTOP)
    rotated = lab.log.rename(f"{lab.log}.{1 if lab.scheduler == 'lsf' else 0}")
    if lab.scheduler == "lsf":
        rotated.write_text(f"#{STARTED + 10}\n{rotated.read_text()}")
    lab.append(102, when=STARTED + 20)
    result = system_gdbext("seg-check", "-p", lab.pid, "--attach")
    assert (result.status, result.finding("rotation-pending")["path"]) == ("clean", str(lab.log))
    os.kill(lab.pid, signal.SIGCONT)
    lab.wait_for_job(102)


def test_reading_a_backlog_is_not_spinning(lab, check):
    with open(lab.log, "a") as log:
        # Lines from before the start timestamp print nothing.
        log.writelines([event("lsf", 1, when=5) * 100000] * 60)
    lab.start()
    wait_for(lab.open_logs, "the log to open")
    result = check()
    assert not result.codes
    assert result.summary["activity"] in ("reading", "waiting")


@on("lsf", "fork", "pbs")
def test_deleted_log(lab, check):
    lab.start().wait_for_job(101)
    lab.log.unlink()
    if lab.scheduler != "pbs":
        lab.append(102)
    assert check().codes == {"log-deleted"}


@on("fork", "pbs", "sge")
def test_truncated_log(lab, check):
    lab.start().wait_for_job(101)
    size = lab.log.stat().st_size
    os.truncate(lab.log, 3)
    result = check()
    assert result.codes == {"log-truncated"}
    assert (result.findings[0]["offset_bytes"], result.findings[0]["size_bytes"]) == (size, 3)


@on("lsf", "pbs")
def test_truncated_log_from_a_snapshot(lab, system_gdbext):
    lab.start().wait_for_job(101)
    os.truncate(lab.log, 3)
    assert system_gdbext("seg-check", "-c", last_snapshot(lab, system_gdbext)).codes == {"log-truncated"}


@on("lsf", "fork")
def test_log_renamed_by_logrotate(lab, check):
    lab.start().wait_for_job(101)
    lab.log.rename(f"{lab.log}-old")
    lab.append(102)
    result = check()
    assert result.codes == {"log-rotated"}
    assert result.findings[0]["open_path"] == f"{lab.log}-old"


@on("fork")
def test_a_log_behind_a_link_is_not_rotated(lab, check):
    lab.log.rename(f"{lab.log}-real")
    lab.log.symlink_to(f"{lab.log}-real")
    lab.start().wait_for_job(101)
    assert check().status == "clean"


@on("sge")
def test_sge_follows_a_rotation(lab, check):
    lab.start().wait_for_job(101)
    lab.log.rename(f"{lab.log}.0")
    lab.append(102)
    assert check().codes == set()


@on("sge")
def test_sge_waits_for_a_missing_log(lab, check):
    lab.start().wait_for_job(101)
    lab.log.unlink()
    wait_for(lambda: not lab.open_logs(), "the log to close")
    assert check().codes == {"log-missing"}


@on("pbs")
def test_pbs_never_leaves_a_log_that_ends_in_half_a_line(lab, check):
    with open(lab.log, "a") as log:
        log.write("12/25")
    (lab.logs / time.strftime("%Y%m%d", time.gmtime(STARTED + 86400))).touch()
    os.utime(lab.log, (STARTED, STARTED))
    lab.start().wait_for_job(101)
    assert check().codes == {"log-rotated"}


@on("lsf", "pbs")
def test_log_is_a_directory(lab, check):
    lab.log.unlink()
    lab.log.mkdir()
    lab.start()
    wait_for(lambda: check().summary["activity"] == "waiting", "the first poll")
    result = check()
    assert result.codes == {"log-read-error"}
    assert "it is a directory" in result.findings[0]["message"]


@on("fork")
def test_fork_spins_on_a_read_error(lab, check, system_gdbext, tmp_path):
    lab.log.unlink()
    lab.log.mkdir()
    lab.start().wait_until_spinning()
    result = check()
    assert (result.codes, result.summary["activity"]) == ({"spinning-on-read-error"}, "spinning")
    assert result.summary["file_flags"] == "0xfbad24a8"
    assert system_gdbext("seg-check", "-c", gcore(lab.pid, tmp_path / "core")).codes == result.codes


@on("fork", "sge")
def test_long_first_line_fills_a_buffer_that_never_grows(lab, check):
    """sge spins while it is being activated, before any callback has its state."""
    lab.log.write_text(event(lab.scheduler, 101, padding=5000))
    lab.start().wait_until_spinning()
    result = check()
    assert result.codes == {"buffer-full"}
    assert result.summary["found_by"] == {"fork": "callback", "sge": "shape"}[lab.scheduler]
    assert result.findings[0]["sample"] == lab.log.read_text()[:80]
    assert "xxx" not in result.findings[0]["message"]


def test_rotation_with_a_newer_header_drops_every_event(lab, check):
    lab.start().wait_for_job(101)
    rotate(lab, f"#{STARTED + 500}\n")
    wait_for(lambda: lab.open_logs() == [str(lab.log)], "the new log to open")
    lab.append(102, when=STARTED + 600)
    # The timestamp comes from an unset variable, so the daemon's own output says what to expect.
    size = lab.log.stat().st_size
    result = wait_for(
        lambda: (r := check()).summary["log_offset_bytes"] == size and r, "the event to be read"
    )
    delivered = ";102;" in (lab.folder / "out").read_text()
    assert result.codes == (set() if delivered else {"start-timestamp-in-future"})


@on("fork", "sge")
def test_start_timestamp_in_milliseconds(lab, check):
    lab.start("-t", STARTED * 10)
    wait_for(lab.open_logs, "the log to open")
    result = check()
    assert result.codes == {"start-timestamp-in-future"}
    assert result.finding("start-timestamp-in-future")["start_timestamp"] == STARTED * 10


def test_new_log_appears_late(lab, check):
    lab.start().wait_for_job(101)
    rotate(lab, f"#{STARTED}\n", new_log=False)
    wait_for(lambda: not lab.open_logs(), "the log to close")
    lab.wait_until_asleep().append(102)
    assert check().codes == {"log-not-reopened"}


@pytest.mark.parametrize(
    ("damage", "evidence"),
    [
        (lambda index: index.write_text(event("lsf", 99, when=5)), "no `#TIME` header"),
        (lambda index: index.symlink_to(index), "Too many levels of symbolic links"),
    ],
)
def test_lsf_spins_on_a_bad_rotated_log(lab, check, damage, evidence):
    damage(lab.logs / "lsb.events.1")
    lab.start().wait_until_spinning()
    result = check()
    assert (result.codes, result.summary["activity"]) == ({"spinning-on-rotated-log"}, "spinning")
    assert evidence in result.findings[0]["message"]


def test_a_snapshot_shows_the_spin_after_the_daemon_has_gone(lab, system_gdbext):
    (lab.logs / "lsb.events.1").mkdir()
    lab.start().wait_until_spinning()
    result = system_gdbext("seg-check", "-c", last_snapshot(lab, system_gdbext))
    assert result.codes == {"spinning-on-rotated-log"}
    assert "is a directory" in result.findings[0]["message"]


@pytest.mark.parametrize("to_files", [False, True])
def test_log_missing_at_start_leaves_nothing_scheduled(lab, check, to_files):
    lab.log.unlink()
    lab.start(*(["-d", lab.folder] if to_files else []))
    wait_for(lambda: "Error opening" in lab.errors, "the failure")
    lab.wait_until_asleep()
    result = check()
    assert (result.codes, result.summary["scheduler"]) == ({"nothing-scheduled"}, None)


@contextlib.contextmanager
def stuck_in_a_poll(lab):
    """The log is a pipe. Its other end is given: closing that lets the poll finish."""
    lab.log.unlink()
    os.mkfifo(lab.log)
    with open(lab.log, "r+b", buffering=0) as pipe:
        lab.start()
        wait_for(lab.open_logs, "the log to open")
        lab.wait_until_asleep()
        yield pipe


@on("fork")
def test_poll_blocked_in_a_read(lab, check):
    with stuck_in_a_poll(lab):
        assert check().codes == {"poll-blocked"}


@on("fork")
def test_a_stored_snapshot_of_a_poll_at_work_is_not_called_clean(lab, system_gdbext):
    with stuck_in_a_poll(lab):
        result = system_gdbext("seg-check", "-c", last_snapshot(lab, system_gdbext))
    assert (result.status, result.unchecked_codes) == ("incomplete", {"busy"})


def check_with_a_change_after_the_snapshot(gdbext, lab, change):
    """The launcher starts gdb once it has the snapshot, and this gdb waits at a gate."""
    gdb, gate = lab.folder / "gdb", lab.folder / "gate"
    os.mkfifo(gate)
    gdb.write_text(f'#!/bin/sh\n: >{gate}.reached\nread -r _ <{gate}\nexec {gdbext.gdb.path} "$@"\n')
    gdb.chmod(0o755)
    with Running(gdbext, "seg-check", "--gdb", gdb, pid=lab.pid) as running:
        wait_for(gate.with_suffix(".reached").exists, "the snapshot")
        change()
        gate.write_text("\n")
        return running.result()


@on("fork")
def test_a_poll_that_ends_after_the_snapshot_is_not_called_blocked(lab, system_gdbext):
    with stuck_in_a_poll(lab) as pipe:
        result = check_with_a_change_after_the_snapshot(system_gdbext, lab, pipe.close)
    assert (result.status, result.unchecked_codes) == ("incomplete", {"mid-poll"})


@on("fork")
def test_a_busy_seg_that_ends_after_the_snapshot_cannot_be_watched(lab, system_gdbext):
    with stuck_in_a_poll(lab):
        result = check_with_a_change_after_the_snapshot(system_gdbext, lab, lab.__exit__)
    assert (result.codes, result.unchecked_codes) == ({"daemon-gone"}, {"not-sampled", "busy"})


@contextlib.contextmanager
def dead_file_server(pid, folder):
    """A FUSE mount that nobody serves, which only that process's own namespace has. Leaving ends every wait."""
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("this host has no FUSE")
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0"
        mount = ["mount", "--internal-only", "--no-mtab", "-t", "fuse", "-o", options, "dead", folder]
        subprocess.run(["nsenter", "-t", str(pid), "--mount", *mount], pass_fds=[device.fileno()], check=True)
        yield


@on("fork")
def test_a_log_on_a_dead_file_server(lab, system_gdbext, namespaces):
    lab.start(wrapper=OWN_MOUNTS).wait_for_job(101)
    os.kill(lab.pid, signal.SIGSTOP)  # between two polls
    impatient = "python from gdbext.linux import open_files; open_files._PATIENCE = 0.3"
    with dead_file_server(lab.pid, lab.logs):
        (record,) = records(system_gdbext.batch(impatient, "seg-check --json", target=("-p", lab.pid)).stdout)
    (finding,) = record["findings"]
    assert finding["code"] == "log-read-error" and "its file system does not answer" in finding["message"]


@on("fork")
def test_a_link_to_the_log_on_a_dead_file_server(lab, system_gdbext, namespaces):
    """The open file answers, and only the question whether it was rotated hangs."""
    lab.log.symlink_to(lab.log.rename(lab.folder / "events"))
    lab.start(wrapper=OWN_MOUNTS).wait_for_job(101)
    with dead_file_server(lab.pid, lab.logs):
        result = system_gdbext("seg-check", "-p", lab.pid)
    (gap,) = result.unchecked
    assert (result.status, gap["code"]) == ("incomplete", "no-file-information")
    assert f"{lab.log} does not answer" in gap["message"]


def test_another_program_is_refused(system_gdbext):
    with Sample("condor/64/condor_schedd") as other:
        done = system_gdbext.run("seg-check", "-p", other.pid)
    assert done.returncode == 2
    assert "not globus-scheduler-event-generator" in done.stderr
