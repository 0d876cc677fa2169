"""Compressed cores open as they are."""

import gzip
import random
from pathlib import Path

import pytest

from gdbext.arch.x86_64 import X86_64
from gdbext.base.errors import UsageError
from gdbext.elf.core import CoreFile
from gdbext.elf.reader import PT_LOAD, Segment
from gdbext.linux import memory_budget, scratch
from gdbext.snapshot import compressed, core_writer
from tests.support.tools import pack

TOOLS = ["zstd", "lz4", "xz", "gzip"]
_DATA = random.Random(1).randbytes(1 << 19) * 3 + bytes(9 << 20) + b"the end"
CORE = (
    core_writer.headers(X86_64, [Segment(PT_LOAD, 6, 4096, 1 << 20, len(_DATA), len(_DATA))], []).ljust(4096)
    + _DATA
)


@pytest.mark.parametrize("tool", TOOLS)
def test_whole_cut_and_damaged(tmp_path, tool):
    path, packed = tmp_path / "core", pack(tool, CORE[:5000]) + pack(tool, CORE[5000:])
    path.write_bytes(packed)
    with compressed.unpacked(str(path)) as plain:
        assert Path(plain).read_bytes() == CORE
        assert Path(plain).stat().st_blocks * 512 < 3 << 20

    path.write_bytes(packed[: len(packed) // 2])
    with compressed.unpacked(str(path)) as plain:
        assert CORE.startswith(Path(plain).read_bytes())
        assert CoreFile(plain).missing_bytes

    path.write_bytes(packed[:-2000] + bytes(100) + packed[-1900:-1] + b"?")
    with pytest.raises(UsageError, match=f"damaged {tool} file"), compressed.unpacked(str(path)):
        pass


def test_something_else_compressed_is_refused(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"a log\n" * 100))
    with pytest.raises(UsageError, match="not an ELF file"), compressed.unpacked(str(tmp_path / "log.gz")):
        pass


def test_a_core_too_large_for_memory_goes_to_disk_and_never_fills_it(tmp_path, monkeypatch):
    (tmp_path / "core").write_bytes(gzip.compress(CORE, 1))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(memory_budget, "fits", lambda size: False)
    with compressed.unpacked(str(tmp_path / "core")) as plain:
        assert Path(plain).readlink().parent == tmp_path
        assert [path.name for path in tmp_path.iterdir()] == ["core"]
    monkeypatch.setattr(scratch, "free_space", lambda file: 1 << 19)
    with pytest.raises(UsageError, match="TMPDIR"), compressed.unpacked(str(tmp_path / "core")):
        pass
