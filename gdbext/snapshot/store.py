"""`gdbext snapshot`: a snapshot that is kept, in a file that appears whole or not at all."""

import contextlib
import os
import stat
from typing import BinaryIO, Iterator, NamedTuple

from gdbext.base.errors import UsageError
from gdbext.elf import reader
from gdbext.linux import liveness, syscalls
from gdbext.linux.liveness import Liveness
from gdbext.linux.pause import Terms
from gdbext.snapshot import capture


class Stored(NamedTuple):
    path: str
    taken: capture.Taken
    file_bytes: int
    disk_bytes: int
    had_to_stream: bool  # though not asked to
    liveness: Liveness


def store(pid: int, path: str, terms: Terms, stream: bool) -> Stored:
    run = liveness.of_process(pid)
    with _whole_or_nothing(path) as file:
        taken = capture.take(pid, file, capture.Settings(path, terms, stream))
    status, had_to_stream = os.stat(path), taken.method == "stream" and not stream
    liveness.note_cut_short(taken.note.cut_short)
    return Stored(path, taken, status.st_size, status.st_blocks * 512, had_to_stream, liveness.check(run))


@contextlib.contextmanager
def _whole_or_nothing(path: str) -> Iterator[BinaryIO]:
    folder = os.path.dirname(path)
    partial = os.path.join(folder, f".gdbext-{os.urandom(6).hex()}.partial")
    try:
        _require_replaceable(path)
        try:
            descriptor = os.open(folder or ".", syscalls.O_TMPFILE | os.O_RDWR, 0o600)
        except OSError:  # NFS and Lustre have no files without a name
            descriptor = os.open(partial, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        with open(descriptor, "r+b", buffering=0) as file:
            yield file
            os.fdatasync(descriptor)  # some file systems say only now that they are full
            _require_replaceable(path)  # it may have appeared meanwhile
            if not os.path.lexists(partial):
                _name(descriptor, partial if os.path.lexists(path) else path)
        if os.path.lexists(partial):
            os.rename(partial, path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def _require_replaceable(path: str) -> None:
    """A slip of the keyboard must cost nothing but an older core."""
    if os.path.basename(path) and not os.path.lexists(path):
        return
    if not (os.path.basename(path) and stat.S_ISREG(os.lstat(path).st_mode)):
        raise UsageError(f"cannot write {path}: it is not a regular file", "Give a file's name with -o.")
    older = reader.open_if_elf(path)
    if os.path.getsize(path) and not (older and older.type == reader.ET_CORE):
        raise UsageError(f"{path} exists and is not a core", "Give another name with -o, or remove it first.")


def _name(descriptor: int, path: str) -> None:
    # Only with a folder's descriptor does Python ask the kernel to follow the link.
    descriptors = os.open("/proc/self/fd", os.O_RDONLY)
    try:
        os.link(str(descriptor), path, src_dir_fd=descriptors)
    finally:
        os.close(descriptors)
