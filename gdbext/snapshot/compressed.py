"""Cores as systemd-coredump and administrators compress them."""

import contextlib
import ctypes
import itertools
import os
from typing import Any, BinaryIO, Callable, Iterator, Optional, Tuple

from gdbext.base import console, units
from gdbext.base.errors import UsageError
from gdbext.elf import reader
from gdbext.linux import scratch

_CHUNK = 1 << 20
_PROGRESS_BYTES = 1 << 24
_SLACK_BYTES = 1 << 32  # past what the headers account for: sections, and files that a snapshot carries
_ZSTD_WINDOW_LOG_MAX = 100


class _Damaged(Exception):
    pass


def _standard(opener: Callable[[BinaryIO], Any], error: Any, file: BinaryIO) -> Iterator[bytes]:
    try:
        with opener(file) as stream, contextlib.suppress(EOFError):
            yield from iter(lambda: stream.read1(_CHUNK), b"")
    except (OSError, error) as failure:
        raise _Damaged(str(failure)) from None


def _gzip(file: BinaryIO) -> Iterator[bytes]:
    import gzip
    import zlib

    return _standard(gzip.open, zlib.error, file)


def _xz(file: BinaryIO) -> Iterator[bytes]:
    import lzma

    return _standard(lzma.open, lzma.LZMAError, file)


class _Library:
    """libzstd or liblz4, which systemd needs too; their command-line tools are often not installed."""

    def __init__(self, name: str, prefix: str) -> None:
        try:
            self._library, self._prefix = ctypes.CDLL(name), prefix
        except OSError:
            raise ImportError(name=name) from None

    def __call__(self, name: str, *arguments: object) -> int:
        function = getattr(self._library, f"{self._prefix}_{name}")
        function.restype = ctypes.c_ssize_t
        result: int = function(*(ctypes.c_ssize_t(a) if isinstance(a, int) else a for a in arguments))
        if result < 0:
            raise _Damaged(ctypes.string_at(self("getErrorName", result)).decode())
        return result


def _stepwise(file: BinaryIO, step: Callable[[int, int, int], Tuple[int, int]]) -> Iterator[bytes]:
    """`step(source, its length, destination)` returns how many bytes it took and how many it made."""
    source, destination = ctypes.create_string_buffer(_CHUNK), ctypes.create_string_buffer(_CHUNK)
    for length in iter(lambda: os.readv(file.fileno(), [source]), 0):
        position, made = 0, 0
        while position < length or made == _CHUNK:
            took, made = step(
                ctypes.addressof(source) + position, length - position, ctypes.addressof(destination)
            )
            position += took
            yield ctypes.string_at(destination, made)


def _zstd(file: BinaryIO) -> Iterator[bytes]:
    zstd = _Library("libzstd.so.1", "ZSTD")
    context = zstd("createDStream")

    def step(source: int, length: int, destination: int) -> Tuple[int, int]:
        taken, made = (ctypes.c_size_t * 3)(source, length, 0), (ctypes.c_size_t * 3)(destination, _CHUNK, 0)
        zstd("decompressStream", context, made, taken)
        return taken[2], made[2]

    try:
        zstd("initDStream", context)
        with contextlib.suppress(AttributeError):  # before zstd 1.4
            zstd("DCtx_setParameter", context, _ZSTD_WINDOW_LOG_MAX, 31)  # for `zstd --long`
        yield from _stepwise(file, step)
    finally:
        zstd("freeDStream", context)


def _lz4(file: BinaryIO) -> Iterator[bytes]:
    lz4 = _Library("liblz4.so.1", "LZ4F")
    context = ctypes.c_void_p()
    lz4("createDecompressionContext", ctypes.byref(context), 100)

    def step(source: int, length: int, destination: int) -> Tuple[int, int]:
        taken, made = ctypes.c_size_t(length), ctypes.c_size_t(_CHUNK)
        lz4("decompress", context, destination, ctypes.byref(made), source, ctypes.byref(taken), 0)
        return taken.value, made.value

    try:
        yield from _stepwise(file, step)
    finally:
        lz4("freeDecompressionContext", context)


_FORMATS = {
    b"\x28\xb5\x2f\xfd": ("zstd", _zstd),
    b"\x50\x2a\x4d\x18": ("zstd", _zstd),  # pzstd starts with a frame to skip
    b"\x04\x22\x4d\x18": ("lz4", _lz4),
    b"\xfd7zX": ("xz", _xz),
    b"\x1f\x8b\x08": ("gzip", _gzip),
}


@contextlib.contextmanager
def unpacked(path: str) -> Iterator[str]:
    """The path of the plain core: `path` itself, or a file with no name. A stream that is cut short is kept."""
    plain = _unpack_if_compressed(path)
    if plain is None:
        yield path
    else:
        with plain:
            yield scratch.path_of(plain)


def _unpack_if_compressed(path: str) -> Optional[BinaryIO]:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None  # opening it as a core says what is wrong
    with open(path, "rb") as file:
        magic = os.pread(file.fileno(), 4, 0)
        known = _FORMATS.get(magic) or _FORMATS.get(magic[:3])
        if known is None:
            return None
        name, chunks = known
        try:
            return _store(path, chunks(file), os.fstat(file.fileno()).st_size)
        except ImportError as error:
            raise UsageError(
                f"{path} is compressed with {name}, and {error.name} is not installed",
                f"Install it, or unpack the core with `{name} -d`.",
            ) from None
        except _Damaged as error:
            raise UsageError(f"{path} is a damaged {name} file: {error}", "Copy it again.") from None
        except OSError as error:
            raise UsageError(
                f"cannot unpack {path}: {error.strerror}", "Set TMPDIR to a folder on a disk with room."
            ) from None
        finally:
            console.progress(None)


def _store(path: str, chunks: Iterator[bytes], packed_bytes: int) -> BinaryIO:
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= 4 * _CHUNK:
            break
    headers = reader.Elf(start, f"what {path} unpacks to")
    expected = max((segment.offset + segment.file_size for segment in headers.segments), default=0)
    plain = scratch.unnamed_file(packed_bytes, max(expected, len(start)))
    try:
        size, writer = 0, scratch.Writer(plain.fileno())
        for chunk in itertools.chain([start], chunks):
            if size > expected + _SLACK_BYTES:
                raise _Damaged("it goes on far past the end of the core")
            if size % _PROGRESS_BYTES < len(chunk):
                console.progress(f"unpacking: {units.size(size)} of {units.size(expected)}")
            writer.write_sparse(memoryview(chunk), size)
            size += len(chunk)
        plain.truncate(size)
    except BaseException:
        plain.close()
        raise
    return plain
