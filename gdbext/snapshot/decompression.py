"""Compressed streams, one inside another too, as systemd-coredump and administrators make them."""

import contextlib
import ctypes
import io
import itertools
from typing import Any, BinaryIO, Callable, Iterator, Tuple

from gdbext.base.errors import UsageError

CHUNK = 1 << 20
HEAD = 512  # bytes, which tell any format
_ZSTD_WINDOW_LOG_MAX = 100
_MOST_LAYERS = 4

Chunks = Iterator[bytes]


class CutShort(Exception):
    """The stream ends before its end mark, after all that could be had of it."""


class _Damaged(Exception):
    pass


class _Reader(io.RawIOBase):
    def __init__(self, chunks: Chunks) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        part, self._rest = self._rest[: len(buffer)], self._rest[len(buffer) :]
        buffer[: len(part)] = part
        return len(part)


def as_file(chunks: Chunks) -> Any:
    return io.BufferedReader(_Reader(chunks), CHUNK)


def chunks_of(file: BinaryIO) -> Chunks:
    return iter(lambda: file.read(CHUNK), b"")


def peek(chunks: Chunks, size: int = HEAD) -> Tuple[bytes, Chunks]:
    """At least `size` bytes, if there are so many, and the whole stream again."""
    head = b""
    try:
        for chunk in chunks:
            head += chunk
            if len(head) >= size:
                break
    except CutShort:
        chunks = _then_cut()
    return head, itertools.chain([head], chunks)


def _then_cut() -> Chunks:
    yield b""
    raise CutShort


def _standard(opener: Callable[[Any], Any], error: Any, chunks: Chunks) -> Chunks:
    try:
        with opener(_Reader(chunks)) as stream:
            yield from iter(lambda: stream.read1(CHUNK), b"")
    except EOFError:
        raise CutShort from None
    except (OSError, error) as failure:
        raise _Damaged(str(failure)) from None


def _gzip(chunks: Chunks) -> Chunks:
    import gzip
    import zlib

    return _standard(lambda raw: gzip.open(io.BufferedReader(raw)), zlib.error, chunks)


def _xz(chunks: Chunks) -> Chunks:
    import lzma

    return _standard(lzma.open, lzma.LZMAError, chunks)


def _bzip2(chunks: Chunks) -> Chunks:
    import bz2

    return _standard(bz2.open, OSError, chunks)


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


def _stepwise(chunks: Chunks, step: Callable[[int, int, int], Tuple[int, int, int]]) -> Chunks:
    """`step(source, its length, destination)` gives the bytes that it took and made, and 0 at a frame's end."""
    destination, wanted = ctypes.create_string_buffer(CHUNK), 0
    for chunk in chunks:
        source, position, made = ctypes.create_string_buffer(chunk), 0, 0
        while position < len(chunk) or made == CHUNK:
            left = len(chunk) - position
            took, made, hint = step(ctypes.addressof(source) + position, left, ctypes.addressof(destination))
            position, wanted = position + took, hint if took or made else wanted
            yield ctypes.string_at(destination, made)
    if wanted:
        raise CutShort


def _zstd(chunks: Chunks) -> Chunks:
    zstd = _Library("libzstd.so.1", "ZSTD")
    context = zstd("createDStream")

    def step(source: int, length: int, destination: int) -> Tuple[int, int, int]:
        taken, made = (ctypes.c_size_t * 3)(source, length, 0), (ctypes.c_size_t * 3)(destination, CHUNK, 0)
        wanted = zstd("decompressStream", context, made, taken)
        return taken[2], made[2], wanted

    try:
        zstd("initDStream", context)
        with contextlib.suppress(AttributeError):  # before zstd 1.4
            zstd("DCtx_setParameter", context, _ZSTD_WINDOW_LOG_MAX, 31)  # for `zstd --long`
        yield from _stepwise(chunks, step)
    finally:
        zstd("freeDStream", context)


def _lz4(chunks: Chunks) -> Chunks:
    lz4 = _Library("liblz4.so.1", "LZ4F")
    context = ctypes.c_void_p()
    lz4("createDecompressionContext", ctypes.byref(context), 100)

    def step(source: int, length: int, destination: int) -> Tuple[int, int, int]:
        taken, made = ctypes.c_size_t(length), ctypes.c_size_t(CHUNK)
        wanted = lz4("decompress", context, destination, ctypes.byref(made), source, ctypes.byref(taken), 0)
        return taken.value, made.value, wanted

    try:
        yield from _stepwise(chunks, step)
    finally:
        lz4("freeDecompressionContext", context)


_FORMATS = {
    b"\x28\xb5\x2f\xfd": ("zstd", _zstd),
    b"\x50\x2a\x4d\x18": ("zstd", _zstd),  # pzstd starts with a frame to skip
    b"\x04\x22\x4d\x18": ("lz4", _lz4),
    b"\xfd7zX": ("xz", _xz),
    b"\x5d\0\0": ("lzma", _xz),
    b"\x1f\x8b\x08": ("gzip", _gzip),
    b"BZh": ("bzip2", _bzip2),
}


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_FORMATS))


def plain(chunks: Chunks, name: str) -> Tuple[bytes, Chunks]:
    """As `peek`, with every layer undone. `name` is for messages."""
    head, chunks = peek(chunks)
    for _ in range(_MOST_LAYERS):
        if is_compressed(head):
            tool, undo = next(each for magic, each in _FORMATS.items() if head.startswith(magic))
            head, chunks = peek(_explained(name, tool, undo, chunks))
    return head, chunks


def _explained(name: str, tool: str, undo: Callable[[Chunks], Chunks], chunks: Chunks) -> Chunks:
    try:
        yield from undo(chunks)
    except ImportError as error:
        message = f"{name} is compressed with {tool}, and {error.name} is not installed"
        raise UsageError(message, f"Install it, or unpack the file with `{tool} -d`.") from None
    except _Damaged as error:
        raise UsageError(f"{name} is a damaged {tool} file: {error}", "Copy it again.") from None
