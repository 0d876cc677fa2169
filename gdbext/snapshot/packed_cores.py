"""A core as it is handed over: compressed, in an archive, in apport's report or ABRT's folder, or down a pipe."""

import base64
import binascii
import contextlib
import glob
import itertools
import os
import stat
import time
from typing import BinaryIO, Iterator, List, NamedTuple, Optional, Tuple, cast

from gdbext.base import console, units
from gdbext.base.errors import UsageError
from gdbext.elf import reader
from gdbext.linux import scratch
from gdbext.snapshot import decompression
from gdbext.snapshot.decompression import CHUNK, HEAD, Chunks, CutShort

STDIN = "-"
_PROGRESS_BYTES = 1 << 24
_SLACK_BYTES = 1 << 32  # past what the headers account for: sections, and files that a snapshot carries
_TAR_MAGIC, _ZIP_MAGIC, _APPORT_START = slice(257, 262), b"PK\3\4", b"ProblemType: "
_DEEPEST, _MOST_MEMBERS = 3, 100_000
_UNREAD = {b"7z\xbc\xaf": "7z x", b"Rar!": "unrar x", b"\x89LZO": "lzop -d", b"\x1f\x9d": "uncompress"}

_Member = Tuple[str, float, Chunks]  # with the time when it was written


class Unpacked(NamedTuple):
    path: str  # of the plain core: that which was given, or a file with no name
    is_cut_in_copying: bool = False


@contextlib.contextmanager
def unpacked(given: str) -> Iterator[Unpacked]:
    """What is cut short is kept as far as it goes."""
    path = _in_folder(given) if os.path.isdir(given) else given
    with contextlib.ExitStack() as stack:
        source = _open(path, stack)
        if source is None:
            yield Unpacked(path)  # opening it as a core says what is wrong
            return
        name = "the input" if path == STDIN else path
        try:
            file, is_cut = _one_core(source, name, stack)
        except OSError as error:
            advice = "Set TMPDIR to a folder on a disk with room."
            raise UsageError(f"cannot unpack {name}: {error.strerror}", advice) from None
        finally:
            console.progress(None)
        yield Unpacked(scratch.path_of(file), is_cut)


def _in_folder(folder: str) -> str:
    """ABRT's has a `coredump`, and a `core_backtrace`."""
    paths = sorted(filter(os.path.isfile, glob.glob(os.path.join(glob.escape(folder), "*core*"))))
    found = [path for path in paths if os.path.basename(path).startswith("coredump")] or paths
    if len(found) != 1:
        listed = f", such as {found[-1]}" if found else ""
        raise UsageError(
            f"{folder} is a folder, with {len(found):,} files that may be cores{listed}", "Give one core."
        )
    return found[0]


def _open(path: str, stack: contextlib.ExitStack) -> Optional[BinaryIO]:
    """None unless it needs unpacking."""
    if path == STDIN and os.isatty(0):
        raise UsageError(
            "-c - reads the core from stdin, which is a terminal", "As in `zstdcat FILE | gdbext ...`."
        )
    with contextlib.suppress(OSError):
        mode = os.stat(0 if path == STDIN else path).st_mode
        if path == STDIN:
            return stack.enter_context(open(0, "rb", closefd=False))
        if stat.S_ISFIFO(mode) or stat.S_ISREG(mode):
            # A named pipe that nobody writes to would block for good.
            file = stack.enter_context(os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb"))
            os.set_blocking(file.fileno(), True)
            is_own = stat.S_ISREG(mode) and not path.startswith(("/dev/fd/", "/dev/stdin"))
            return None if is_own and not _is_packed(os.pread(file.fileno(), HEAD, 0), path) else file
    return None


def _is_packed(head: bytes, path: str) -> bool:
    for magic, command in _UNREAD.items():
        if head.startswith(magic):
            raise UsageError(
                f"{path} is packed in a way that gdbext does not read", f"Unpack it with `{command}`."
            )
    return decompression.is_compressed(head) or _is_archive(head)


def _is_archive(head: bytes) -> bool:
    return not head.startswith(reader.MAGIC) and (
        head[_TAR_MAGIC] == b"ustar" or head.startswith((_ZIP_MAGIC, _APPORT_START))
    )


def _one_core(source: BinaryIO, name: str, stack: contextlib.ExitStack) -> Tuple[BinaryIO, bool]:
    status = os.fstat(source.fileno())
    written_at = status.st_mtime if stat.S_ISREG(status.st_mode) else time.time()
    names: List[str] = []
    file, is_cut = None, False
    try:
        for member, at, chunks in _cores((name, written_at, decompression.chunks_of(source)), 0):
            names.append(member)
            if file is None:
                start, chunks = decompression.peek(chunks, 4 * CHUNK)
                headers = reader.Elf(start, f"what {name} holds")
                expected = max((each.offset + each.file_size for each in headers.segments), default=0)
                file = stack.enter_context(scratch.unnamed_file(status.st_size, max(expected, len(start))))
                try:
                    _store(chunks, file, expected, name)
                finally:
                    os.utime(file.fileno(), (at, at))  # all that tells when a plain core was made
    except CutShort:
        is_cut = True
    if file is None:
        raise UsageError(
            f"{name} {'is cut short before any' if is_cut else 'holds no'} core", "Copy it again." * is_cut
        )
    if names[1:]:
        raise UsageError(f"{name} holds several cores: {units.listed(names[:5])}", "Unpack it, and give one.")
    return file, is_cut


def _cores(outer: _Member, depth: int) -> Iterator[_Member]:
    """What is in no archive is taken for one, so that it is told what it is instead."""
    name, at, chunks = outer
    head, chunks = decompression.plain(chunks, name)
    if _is_archive(head) and depth < _DEEPEST:
        members = (
            _in_zip
            if head.startswith(_ZIP_MAGIC)
            else _in_apport
            if head.startswith(_APPORT_START)
            else _in_tar
        )
        for count, member in enumerate(members((name, at, chunks))):
            if count > _MOST_MEMBERS:
                raise UsageError(
                    f"{name} has over {_MOST_MEMBERS:,} files", "Unpack the core, and give that."
                )
            yield from _cores(member, depth + 1)
    elif (head and not depth) or (
        head.startswith(reader.MAGIC) and head[16:18] == bytes([reader.ET_CORE, 0])
    ):
        yield name, at, chunks


def _in_tar(archive: _Member) -> Iterator[_Member]:
    import tarfile

    def contents(file: BinaryIO) -> Chunks:
        try:
            yield from iter(lambda: file.read(1 << 16), b"")
        except tarfile.TarError:
            raise CutShort from None

    try:
        with tarfile.open(fileobj=decompression.as_file(archive[2]), mode="r|", bufsize=1 << 16) as tar:
            for member in (member for member in tar if member.isfile()):
                yield member.name, member.mtime, contents(cast(BinaryIO, tar.extractfile(member)))
    except tarfile.TarError:
        raise CutShort from None


def _in_zip(archive: _Member) -> Iterator[_Member]:
    """Its list of contents comes last, so it is stored first."""
    import zipfile
    import zlib

    name, _, chunks = archive

    def contents(opened: "zipfile.ZipFile", member: "zipfile.ZipInfo") -> Chunks:
        with explained(), opened.open(member) as file:
            yield from decompression.chunks_of(cast(BinaryIO, file))

    @contextlib.contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise UsageError(
                f"{name} is a damaged zip file, or is cut short: {error}", "Copy it again."
            ) from None
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise UsageError(f"cannot unpack {name}: {error}", "Unpack it with `unzip`.") from None

    with scratch.disk_file(0, "a copy of the archive") as file, explained():
        writer, size = scratch.Writer(file.fileno()), 0
        for chunk in chunks:
            writer.write(chunk, size)
            size += len(chunk)
        with zipfile.ZipFile(file) as opened:
            for member in opened.infolist():
                yield member.filename, time.mktime((*member.date_time, 0, 0, -1)), contents(opened, member)


def _in_apport(report: _Member) -> Iterator[_Member]:
    """Its lines after `CoreDump: base64` are each encoded alone, and together are a gzip file."""
    name, at, chunks = report
    file = decompression.as_file(chunks)
    lines = iter(lambda: file.readline(1 << 26), b"")

    def decoded() -> Chunks:
        for line in itertools.takewhile(lambda line: line.startswith(b" "), lines):
            try:
                yield base64.b64decode(line)
            except binascii.Error:
                raise CutShort from None

    if any(line.rstrip() == b"CoreDump: base64" for line in lines):
        yield name, at, decoded()


def _store(chunks: Chunks, file: BinaryIO, expected: int, name: str) -> None:
    size, writer = 0, scratch.Writer(file.fileno())
    try:
        for chunk in chunks:
            if size > expected + _SLACK_BYTES:
                raise UsageError(
                    f"{name} is damaged: it goes on far past the end of the core", "Copy it again."
                )
            if size % _PROGRESS_BYTES < len(chunk):
                console.progress(f"unpacking: {units.size(size)} of {units.size(expected)}")
            writer.write_sparse(memoryview(chunk), size)
            size += len(chunk)
    finally:
        file.truncate(size)
