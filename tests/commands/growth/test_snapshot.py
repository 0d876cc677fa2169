"""What a snapshot holds, and who can read it."""

import json
import os
import re
import resource
import stat
import subprocess
import time

import pytest

from gdbext.arch.i386 import I386
from gdbext.arch.x86_64 import X86_64
from gdbext.base.errors import NotCaptured
from gdbext.elf.core import CoreFile
from gdbext.elf.reader import PT_LOAD, Elf, Segment
from gdbext.linux import procfs
from gdbext.snapshot import core_writer, note, pages
from tests.support.processes import status_field
from tests.support.samples import gcore
from tests.support.slurm_lab import WITH_DWARF, SlurmLab
from tests.support.subject import assert_runs_on, memory_of, subject
from tests.support.tools import ROOT, wait_for

MB = 1 << 20


@pytest.mark.parametrize("build", ["64", "32"])
def test_stock_gdb_opens_it_with_threads_and_libraries(gdbext, tmp_path, build):
    core = tmp_path / "a core"
    with subject(build=build) as sample:
        result = gdbext("snapshot", "-p", sample.pid, "-o", core)
        tids = procfs.thread_ids(sample.pid)
        assert_runs_on(sample)
    assert result.status == "clean"
    assert 0 < result.summary["pause_seconds"] < 3
    assert stat.S_IMODE(core.stat().st_mode) == 0o600
    questions = ("thread apply all bt", "print marker", "print library_counter", "print $xmm0.v2_int64")
    line = [gdbext.gdb.path, "-nx", "-batch", sample.program, core]
    done = subprocess.run(line + [f"-ex={q}" for q in questions], capture_output=True, text=True)
    assert sorted(map(int, re.findall(r"^Thread \d+ .*LWP (\d+)", done.stdout, re.M))) == sorted(tids)
    assert re.search(r"wait_in_library \(\) at .*\n.* parked \(", done.stdout)
    assert re.search(r"\$1 = 1234567\n\$2 = 42\n\$3 = \{-?\d+, -?\d+\}", done.stdout)
    assert not re.search(r"(?i)unexpected size|too small|truncated", done.stderr)


def test_memory_and_registers_are_those_that_gcore_sees(system_gdbext, tmp_path):
    with subject("dense=8") as sample:
        wait_for(lambda: sample.state() == "S", "the sample to sleep")
        system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "ours")
        gcore(sample.pid, tmp_path / "theirs")
    ours, theirs = memory_of(tmp_path / "ours"), memory_of(tmp_path / "theirs")
    assert [thread.registers for thread in ours.core.threads] == [t.registers for t in theirs.core.threads]
    withheld_or_unreadable = (sample.truth["secret"], sample.truth["past_end"])
    compared = 0
    for start, end, _ in theirs.extents:
        if "w" in theirs.region_at(start).permissions and start not in withheld_or_unreadable:
            mine, other = ours.read(start, end - start), theirs.read(start, end - start)
            # The kernel writes the current processor's number into each thread's own data.
            assert mine == other or sum(a != b for a, b in zip(mine, other)) <= 8
            compared += end - start
    assert compared > 8 * MB


@pytest.mark.parametrize("method", ["ram", "stream"])
def test_it_shows_one_moment(system_gdbext, tmp_path, method):
    with subject("dense=64", "twins") as sample:
        options = ["--stream"] if method == "stream" else []
        result = system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core", *options)
    memory = memory_of(tmp_path / "core")
    first, second = (memory.word(sample.truth["dense"] + offset) for offset in (0, 64 * MB - 64))
    assert result.summary["method"] == method
    assert first > 0
    assert first - second in (0, 1)


@pytest.mark.parametrize("sparse_mb", [4096, 1 << 19])
def test_only_pages_with_data_are_copied(system_gdbext, tmp_path, sparse_mb):
    core = tmp_path / "core"
    with subject(f"sparse={sparse_mb}") as sample:
        rss_kb = int(status_field(sample.pid, "VmRSS"))
        result = system_gdbext("snapshot", "-p", sample.pid, "-o", core, "--max-pause", "1m")
        assert int(status_field(sample.pid, "VmRSS")) < rss_kb + 1024
    memory, sparse = memory_of(core), sample.truth["sparse"]
    assert memory.text(sparse + 8192) == "near the start"
    assert memory.read(sparse + sparse_mb * MB // 2, 4) == bytes(4)
    assert memory.text(sparse + sparse_mb * MB - 8192) == "near the end"
    assert memory.text(sample.truth["shared"] + MB) == "shared"
    assert memory.text(sample.truth["past_end"]) == "one page"
    assert core.stat().st_blocks * 512 == result.summary["disk_bytes"] < 16 * MB
    assert core.stat().st_size < 5000 * MB


def test_older_kernels_page_maps_give_the_same_pages():
    with subject("dense=4", "sparse=1000") as sample:
        scanned, read = pages.PageMap(sample.pid), pages.PageMap(sample.pid)
        read.can_scan = False
        for mapping in procfs.mappings(sample.pid):
            if mapping.permissions == "rw-":
                found = [
                    {
                        page
                        for start, length in pagemap.used(*mapping[:2])
                        for page in range(start, start + length, 4096)
                    }
                    for pagemap in (scanned, read)
                ]
                assert found[0] <= found[1]
                # Only the newer call can tell the shared page of zeros.
                assert all(
                    procfs.ProcessMemory(sample.pid).read(p, 4096) == bytes(4096) for p in found[1] - found[0]
                )
        scanned.close()
        read.close()


def test_memory_marked_as_not_to_be_dumped_stays_out(system_gdbext, tmp_path):
    with subject() as sample:
        result = system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
    assert f"hush-{sample.pid}".encode() not in (tmp_path / "core").read_bytes()
    assert result.finding("memory-withheld")
    with pytest.raises(NotCaptured):
        memory_of(tmp_path / "core").read(sample.truth["secret"], 1)


def test_it_keeps_what_a_core_lacks(gdbext, tmp_path):
    log, gone = tmp_path / "log é", tmp_path / "gone"
    log.write_text("0123456789")
    gone.write_text("x")
    inodes = {path: path.stat().st_ino for path in (log, gone)}
    before = time.time()
    with subject(
        cwd=tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (77, 99))
    ) as sample:
        sample.ask(f"open {gone.name}")
        sample.ask(f"open {log.name}")
        sample.ask(f"seek {sample.truth['descriptor']}")
        log.unlink()
        log.write_text("new")
        gone.unlink()
        rss = int(status_field(sample.pid, "VmRSS")) * 1024
        gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
    script = (
        "python import json; from gdbext.base.serialise import to_plain; from gdbext.gdbapi.session import SESSION; "
        "target = SESSION.target(); print(json.dumps([to_plain(target.facts), target.running_pid]))"
    )
    done = gdbext.batch(script, target=(sample.program, tmp_path / "core"))
    facts, running_pid = json.loads(done.stdout.splitlines()[-1])
    files = {file["path"]: file for file in facts["open_files"]}
    rotated, removed = files[str(log)], files[str(gone)]
    assert (rotated["inode"], rotated["offset"], rotated["size_bytes"]) == (inodes[log], 5, 10)
    assert (rotated["deleted"], rotated["at_path"]["inode"]) == (True, log.stat().st_ino)
    assert (removed["deleted"], removed["at_path"]) == (True, None)
    assert facts["limits"]["open_files"] == {"soft": 77, "hard": 99}
    assert abs(facts["rss_bytes"] - rss) < MB
    assert before - 1 < facts["started_at"] <= facts["taken_at"] + 0.1 < time.time() + 1
    assert [thread["name"] for thread in facts["threads"]] == ["subject", "parked"]
    assert {end["writes"] for end in facts["pipe_ends"] if end["pid"] == os.getpid()} == {True, False}
    assert running_pid is None


def test_a_thread_stuck_in_the_kernel_does_not_hold_it_up(system_gdbext, tmp_path):
    with subject("stuck") as sample:
        stuck = procfs.thread_ids(sample.pid)[-1]
        wait_for(lambda: status_field(sample.pid, "State", stuck) == "D", "the thread to stick")
        result = system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
        assert_runs_on(sample)
    assert result.finding("thread-in-kernel")["tids"] == [stuck]
    facts = note.read(CoreFile(str(tmp_path / "core"))).process
    assert (facts.threads[-1].state, len(facts.children)) == ("D", 1)
    done = system_gdbext.batch("thread apply all bt", target=(sample.program, tmp_path / "core"))
    assert "in stick_in_kernel" in done.stdout


def test_a_daemon_whose_main_thread_has_ended(system_gdbext, tmp_path):
    with subject("headless") as sample:
        wait_for(lambda: sample.state() == "Z", "the main thread to end")
        result = system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
        assert_runs_on(sample)
    assert result.summary["threads"] == 2
    assert (
        "$1 = 1234567" in system_gdbext.batch("p marker", target=(sample.program, tmp_path / "core")).stdout
    )


@pytest.mark.parametrize("arch", [X86_64, I386], ids=lambda arch: arch.name)
def test_more_mappings_than_an_elf_header_can_count(arch):
    segments = [Segment(PT_LOAD, 6, 0, 4096 * number, 0, 4096, 4096) for number in range(70_000)]
    assert Elf(core_writer.headers(arch, segments, []), "core").segments[1:] == segments


def _with_note(path, text):
    own = [core_writer.Note(b"GDBEXT", 0x47584E31, text.encode())]
    path.write_bytes(core_writer.headers(X86_64, [], own))
    return CoreFile(str(path))


def _keeps(new, old):
    """Keys may be added, at any depth."""
    if isinstance(old, dict):
        return all(key in new and _keeps(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(_keeps, new, old)) if isinstance(old, list) else new == old


def test_the_documented_note_of_format_1_stays_readable(tmp_path):
    """Never change that example to make this pass: snapshots in that format exist."""
    documented = re.search(r"```json\n(.*?)```", (ROOT / "docs/snapshot-format.md").read_text(), re.S).group(
        1
    )
    read = note.read(_with_note(tmp_path / "core", documented))
    assert read.process.open_files[0].offset == 5120
    assert _keeps(json.loads(note.encode(read)), json.loads(documented))
    later = json.dumps({**json.loads(documented), "added_later": 1})
    assert note.read(_with_note(tmp_path / "later", later)) == read


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": "x"}', "[" * 100_000], ids=range(5))
def test_a_damaged_note_leaves_a_plain_core(tmp_path, text):
    assert note.read(_with_note(tmp_path / "core", text)) is None


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(note.UsageError, match="format 2"):
        note.read(_with_note(tmp_path / "core", '{"format": 2}'))


@pytest.fixture(scope="module")
def real_snapshot(system_gdbext, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    with SlurmLab(folder / "lab", slurmd=False) as lab:
        job = lab.submit("--hold")
        result = system_gdbext("snapshot", "-p", lab.pid, "-o", folder / "core")
        assert lab.state(job) == "PENDING"
    return folder / "core", result.summary["threads"]


def test_stock_gdb_opens_that_of_a_real_controller(gdbext, real_snapshot):
    core, threads = real_snapshot
    questions = ("thread apply all bt", "info sharedlibrary", "print job_count")
    line = [gdbext.gdb.path, "-nx", "-batch", WITH_DWARF.controller, core, *(f"-ex={q}" for q in questions)]
    said = subprocess.run(line, capture_output=True, text=True, errors="replace").stdout
    assert len(re.findall(r"^Thread \d+ .*LWP", said, re.M)) == threads > 5
    assert re.search(r" in backfill_agent .*Yes .*/select_cons_tres.so.*\$1 = 1\n", said, re.S)
