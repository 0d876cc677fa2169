"""`gdbext snapshot`: a snapshot that is kept, in a file that appears whole or not at all."""

import contextlib
import os
import stat
from typing import BinaryIO, Iterator, NamedTuple

from gdbext.base.errors import UsageError
from gdbext.elf import reader
from gdbext.linux import liveness
from gdbext.linux.liveness import Liveness
from gdbext.linux.pause import Terms
from gdbext.linux.whole_files import Unfinished
from gdbext.snapshot import capture

_PACKED = (".zst", ".gz", ".xz", ".bz2", ".lz4", ".lzma", ".zip", ".tar", ".tgz")


class Stored(NamedTuple):
    path: str
    taken: capture.Taken
    file_bytes: int
    disk_bytes: int
    had_to_stream: bool  # though not asked to
    liveness: Liveness


def store(pid: int, path: str, terms: Terms, stream: bool) -> Stored:
    if path == "-" or path.endswith(_PACKED):
        advice = "Give a plain name, and then pack it with `zstd --rm FILE` or `tar -S`; -c reads either."
        raise UsageError(
            f"cannot write {path}: a snapshot is written with holes, so not packed or to a pipe", advice
        )
    run = liveness.of_process(pid)
    with _whole_or_nothing(path) as file:
        taken = capture.take(pid, file, capture.Settings(path, terms, stream))
    status, had_to_stream = os.stat(path), taken.method == "stream" and not stream
    liveness.note_cut_short(taken.note.cut_short)
    return Stored(path, taken, status.st_size, status.st_blocks * 512, had_to_stream, liveness.check(run))


@contextlib.contextmanager
def _whole_or_nothing(path: str) -> Iterator[BinaryIO]:
    try:
        _require_replaceable(path)
        with Unfinished(os.path.dirname(path)) as unfinished:
            yield unfinished.file
            unfinished.sync()
            _require_replaceable(path)  # it may have appeared meanwhile
            unfinished.name(path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _require_replaceable(path: str) -> None:
    """A slip of the keyboard must cost nothing but an older core."""
    if os.path.basename(path) and not os.path.lexists(path):
        return
    if not (os.path.basename(path) and stat.S_ISREG(os.lstat(path).st_mode)):
        raise UsageError(f"cannot write {path}: it is not a regular file", "Give a file's name with -o.")
    older = reader.open_if_elf(path)
    if os.path.getsize(path) and not (older and older.type == reader.ET_CORE):
        raise UsageError(f"{path} exists and is not a core", "Give another name with -o, or remove it first.")
