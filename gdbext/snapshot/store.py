"""`gdbext snapshot`: a snapshot that is kept, in a file that appears whole or not at all."""

import contextlib
import os
import stat
from typing import BinaryIO, Iterator

from gdbext.base import units
from gdbext.base.errors import UsageError
from gdbext.base.problems import NOTE
from gdbext.elf import reader
from gdbext.linux import liveness, processes, syscalls
from gdbext.linux.pause import Terms
from gdbext.report import Column, Report
from gdbext.snapshot import capture
from gdbext.views import target as target_view

_CARRIED = (
    Column("path", "FILE"),
    Column("kind", "KIND"),
    Column("size_bytes", "SIZE", "bytes"),
)


def store(pid: int, path: str, terms: Terms, stream: bool, report: Report) -> None:
    target_view.show(processes.describe(pid), report)
    run = liveness.of_process(pid)
    with _whole_or_nothing(path) as file:
        taken = capture.take(pid, file, capture.Settings(path, terms, stream))
    status, note = os.stat(path), taken.note
    report.target.update(pause_seconds=note.pause_seconds)
    report.summary.update(
        path=path,
        format=note.format,
        pause_seconds=note.pause_seconds,
        method=taken.method,
        threads=taken.threads,
        rss_bytes=note.process.rss_bytes,
        copied_bytes=taken.copied_bytes,
        withheld_bytes=taken.withheld_bytes,
        file_bytes=status.st_size,
        disk_bytes=status.st_blocks * 512,
    )
    liveness.note_cut_short(note.cut_short)
    fate = "" if liveness.report_on(run, report) else " It runs on."
    report.say(
        f"Paused process {pid} for {units.duration(note.pause_seconds)} to copy "
        f"{units.size(taken.copied_bytes)} and {units.plural(taken.threads, 'thread')}.{fate}"
    )
    report.say(
        f"Wrote {path}: {units.size(status.st_blocks * 512)} on disk, {units.size(status.st_size)} with its holes."
    )
    report.say("It holds all that the daemon does, keys and job environments too.", "dim")
    columns = _CARRIED if note.files else ()
    rows = report.table(
        "carried_files", columns, "Taken along, as this host does not have them at these paths"
    )
    rows += [{column.key: getattr(file, column.key) for column in _CARRIED} for file in note.files]
    _add_notes(taken, stream, report)


def _add_notes(taken: capture.Taken, asked_to_stream: bool, report: Report) -> None:
    if taken.method == "stream" and not asked_to_stream:
        report.find("streamed", NOTE, capture.STREAMED, "Free some memory for a shorter pause.")
    if taken.withheld_bytes:
        report.find(
            "memory-withheld",
            NOTE,
            f"left out {units.size(taken.withheld_bytes)} that the daemon marks as not to be dumped",
            "A command given -p reads that memory too.",
        )
    if taken.note.stuck_threads:
        report.find(
            "thread-in-kernel",
            NOTE,
            f"{units.plural(len(taken.note.stuck_threads), 'thread')} slept in the kernel and could not be "
            "stopped, so some registers are missing",
            "`gdbext hang-explain` says what they wait for.",
            tids=taken.note.stuck_threads,
        )
    if taken.note.threads_left_asleep:
        report.find(
            "thread-left-asleep",
            NOTE,
            f"left {units.plural(len(taken.note.threads_left_asleep), 'thread')} asleep in a call that a stop "
            "would disturb, so some registers are missing",
            "--stop-all reads them, and lets the calls end early or start again.",
            tids=taken.note.threads_left_asleep,
        )
    for file in taken.note.files:
        if file.kind == "rebuilt":
            report.find(
                "library-rebuilt",
                NOTE,
                f"{file.path} was replaced, and is rebuilt from memory with only its exported names",
                "Take the snapshot as root to keep the whole file.",
            )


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
