"""Compressed cores open as they are."""

import base64
import gzip
import os
import random
import subprocess
import zipfile
from pathlib import Path

import pytest

from gdbext.arch.x86_64 import X86_64
from gdbext.base.errors import UsageError
from gdbext.elf.core import CoreFile
from gdbext.elf.reader import PT_LOAD, Segment
from gdbext.linux import memory_budget, scratch
from gdbext.snapshot import core_writer, packed_cores
from tests.support.tools import pack

TOOLS = ["zstd", "lz4", "xz", "gzip", "bzip2"]
_DATA = random.Random(1).randbytes(1 << 19) * 3 + bytes(9 << 20) + b"the end"
CORE = (
    core_writer.headers(X86_64, [Segment(PT_LOAD, 6, 4096, 1 << 20, len(_DATA), len(_DATA))], []).ljust(4096)
    + _DATA
)


@pytest.mark.parametrize("tool", TOOLS)
def test_whole_cut_and_damaged(tmp_path, tool):
    path, packed = tmp_path / "core", pack(tool, CORE[:5000]) + pack(tool, CORE[5000:])
    path.write_bytes(packed)
    with packed_cores.unpacked(str(path)) as plain:
        assert Path(plain.path).read_bytes() == CORE
        assert Path(plain.path).stat().st_blocks * 512 < 3 << 20 and not plain.is_cut_in_copying

    path.write_bytes(packed[: len(packed) // 2])
    with packed_cores.unpacked(str(path)) as plain:
        assert CORE.startswith(Path(plain.path).read_bytes())
        assert CoreFile(plain.path).missing_bytes and plain.is_cut_in_copying

    path.write_bytes(packed[:-2000] + bytes(100) + packed[-1900:-1] + b"?")
    with pytest.raises(UsageError, match=f"damaged {tool} file"), packed_cores.unpacked(str(path)):
        pass


def as_tar(folder, *options):
    (folder / "log").write_text("a log")
    (folder / "program").write_bytes(Path("/bin/true").read_bytes())
    subprocess.run(
        ["tar", *options, "-cf", "packed", "log", "program", *map(os.path.basename, folder.glob("core*"))],
        cwd=folder,
        check=True,
    )


def as_zip(folder):
    with zipfile.ZipFile(folder / "packed", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("notes.txt", "it crashed")
        archive.write(folder / "core", "case/core.7")


def as_apport(folder):
    data = gzip.compress(CORE, 1)
    lines = [b" " + base64.b64encode(part) for part in (data[:10], data[10:70_001], data[70_001:])]
    (folder / "packed").write_bytes(
        b"\n".join([b"ProblemType: Crash", b"CoreDump: base64", *lines, b"Uname: Linux\n"])
    )


def as_abrt(folder):
    (folder / "packed").mkdir()
    (folder / "packed/core_backtrace").write_text("{}")
    (folder / "packed/coredump.zst").write_bytes(pack("zstd", CORE))


def twice_packed_in_a_tar(folder):
    (folder / "core").write_bytes(pack("gzip", pack("zstd", CORE)))
    as_tar(folder)


@pytest.mark.parametrize(
    "make", [as_tar, lambda folder: as_tar(folder, "-Sz"), as_zip, as_apport, as_abrt, twice_packed_in_a_tar]
)
def test_a_core_is_taken_out_of_what_holds_it(tmp_path, make):
    (tmp_path / "core").write_bytes(CORE)
    subprocess.run(["fallocate", "--dig-holes", tmp_path / "core"], check=True)
    make(tmp_path)
    with packed_cores.unpacked(str(tmp_path / "packed")) as plain:
        assert Path(plain.path).read_bytes() == CORE and not plain.is_cut_in_copying


@pytest.mark.parametrize("make", [as_tar, lambda folder: as_tar(folder, "-z"), as_apport])
def test_an_archive_that_is_cut_short_gives_what_it_has(tmp_path, make):
    (tmp_path / "core").write_bytes(CORE)
    make(tmp_path)
    os.truncate(tmp_path / "packed", (tmp_path / "packed").stat().st_size // 2)
    with packed_cores.unpacked(str(tmp_path / "packed")) as plain:
        assert plain.is_cut_in_copying and CORE.startswith(Path(plain.path).read_bytes())


def test_an_archive_keeps_the_time_of_its_core_and_must_hold_just_one(tmp_path):
    as_tar(tmp_path)
    with pytest.raises(UsageError, match="holds no core"), packed_cores.unpacked(str(tmp_path / "packed")):
        pass
    (tmp_path / "core.1").write_bytes(CORE)
    os.utime(tmp_path / "core.1", (10**9, 10**9))
    as_tar(tmp_path)
    with packed_cores.unpacked(str(tmp_path / "packed")) as plain:
        assert os.stat(plain.path).st_mtime == 10**9
    (tmp_path / "core.2").write_bytes(CORE)
    as_tar(tmp_path)
    with (
        pytest.raises(UsageError, match=r"several cores: core.\d and"),
        packed_cores.unpacked(str(tmp_path / "packed")),
    ):
        pass


def test_something_else_compressed_is_refused(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"a log\n" * 100))
    with pytest.raises(UsageError, match="not an ELF file"), packed_cores.unpacked(str(tmp_path / "log.gz")):
        pass


def test_a_core_too_large_for_memory_goes_to_disk_and_never_fills_it(tmp_path, monkeypatch):
    (tmp_path / "core").write_bytes(gzip.compress(CORE, 1))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(memory_budget, "fits", lambda size: False)
    with packed_cores.unpacked(str(tmp_path / "core")) as plain:
        assert Path(plain.path).readlink().parent == tmp_path
        assert [path.name for path in tmp_path.iterdir()] == ["core"]
    monkeypatch.setattr(scratch, "free_space", lambda file: 1 << 19)
    with pytest.raises(UsageError, match="TMPDIR"), packed_cores.unpacked(str(tmp_path / "core")):
        pass
