"""The censuses of a watch, and the file that keeps them. docs/watch-format.md gives its format."""

import contextlib
import fcntl
import io
import json
import os
import stat
import zlib
from typing import BinaryIO, Iterator, List, Optional, Tuple

from gdbext.base.errors import UsageError
from gdbext.base.serialise import from_plain, to_plain
from gdbext.growth.census import FORMAT, Census
from gdbext.linux import scratch
from gdbext.snapshot import decompression

_MOST_KEPT = 400
_LONGEST_LINE = 1 << 22
_LATEST_TIME = 1 << 35
_MOST_WORDS_BEFORE = 50  # lines
_START = '{"format":1,"written_by":"gdbext'  # a first line that is damaged must still begin as ours do


class History:
    """Of the latest run of the daemon. However long that is, it keeps a few hundred, evenly spread."""

    def __init__(self) -> None:
        self.samples = 0
        self.earlier_samples = 0
        self.damaged_lines = 0
        self.latest: Optional[Census] = None
        self._kept: List[Census] = []
        self._stride = 1

    def add(self, census: Census) -> None:
        last = self.latest
        # With debug info, the groups have other names.
        if last and not (last.is_same_run(census) and last.has_debug_info == census.has_debug_info):
            self.earlier_samples += self.samples
            self.samples, self._kept, self._stride = 0, [], 1
        if self.samples % self._stride == 0:
            self._kept.append(census)
        if len(self._kept) > _MOST_KEPT:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        self.samples, self.latest = self.samples + 1, census

    @property
    def censuses(self) -> List[Census]:
        if self.latest is None:
            return []
        return self._kept if self._kept[-1] is self.latest else [*self._kept, self.latest]


class WatchFile:
    def __init__(self, path: str, file: BinaryIO) -> None:
        self.path = path
        self._file = file
        self._is_plain = True

    def read(self) -> History:
        """Files that were joined may repeat samples, or have them in any order."""
        history, last = History(), (0.0, "")
        for census, _ in self._samples(history):
            if (census.taken_at, census.run) <= last:
                return self._read_sorted()
            history.add(census)
            last = census.taken_at, census.run
        return history

    def _read_sorted(self) -> History:
        history = History()
        packed = {
            (each.taken_at, each.run): zlib.compress(line.encode()) for each, line in self._samples(history)
        }
        for census in filter(
            None, (self._parse(zlib.decompress(packed[key]).decode()) for key in sorted(packed))
        ):
            history.add(census)
        return history

    def _lines(self) -> Iterator[str]:
        self._file.seek(0)
        self._is_plain = not decompression.is_compressed(os.pread(self._file.fileno(), decompression.HEAD, 0))
        head, chunks = decompression.plain(decompression.chunks_of(self._file), self.path)
        encoding = json.detect_encoding(head)
        self._is_plain &= encoding.startswith("utf-8")
        text = io.TextIOWrapper(decompression.as_file(chunks), encoding, "replace")
        with contextlib.suppress(decompression.CutShort):
            yield from filter(
                None, (line.strip("\ufeff \t\n`") for line in iter(lambda: text.readline(_LONGEST_LINE), ""))
            )

    def _samples(self, history: History) -> Iterator[Tuple[Census, str]]:
        """Words before the first, as a mail or a ticket puts there, are no damage."""
        has_begun = has_any = is_reflowed = False
        before = ""
        for number, line in enumerate(self._lines()):
            census = self._parse(line)
            has_begun = (
                has_begun or bool(census) or line.startswith(_START[: len(line)]) or '"written_by"' in line
            )
            if census:
                has_any = True
                yield census, line
            elif has_begun:
                history.damaged_lines += 1
                is_reflowed |= history.damaged_lines > 1 and not line.startswith("{")
            elif number >= _MOST_WORDS_BEFORE:
                break
            before = line
        if before and not has_begun:
            raise UsageError(f"{self.path} is not a file of leak-watch", "Give another file.")
        if is_reflowed and not has_any:
            raise UsageError(
                f"the lines of {self.path} have been broken up, as mail or `jq .` does, and each sample must be one",
                "After jq, `jq -c .` mends it. By mail, send it again as a compressed attachment.",
            )

    def require_plain(self) -> None:
        """After `read`."""
        if not self._is_plain:
            advice = "`leak-watch --read` reads it as it is. To go on from it, unpack it or save it as UTF-8."
            raise UsageError(
                f"{self.path} is compressed or not UTF-8, so no sample can be added to it", advice
            )

    def _parse(self, line: str) -> Optional[Census]:
        try:
            plain = json.loads(line)
            if plain["format"] > FORMAT:
                raise UsageError(
                    f"{self.path} is in format {plain['format']}, and this gdbext reads up to {FORMAT}",
                    "Upgrade gdbext.",
                )
            census = from_plain(Census, plain)
            return census if 0 < census.taken_at < _LATEST_TIME else None
        except (ValueError, TypeError, KeyError, RecursionError):
            return None

    def append(self, census: Census) -> None:
        """The whole line or, with an OSError, none of it."""
        descriptor = self._file.fileno()
        end = os.fstat(descriptor).st_size
        line = json.dumps(to_plain(census), separators=(",", ":")).encode("ascii") + b"\n"
        if end and os.pread(descriptor, 1, end - 1) != b"\n":  # a crash cut the last line short
            line = b"\n" + line
        try:
            scratch.Writer(descriptor).write(line, end)
            os.fdatasync(descriptor)  # the leak may take the host down, and then this is the evidence
        except OSError:
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, end)
            raise


@contextlib.contextmanager
def opened(path: str, to_append: bool) -> Iterator[WatchFile]:
    flags = os.O_RDWR | os.O_CREAT if to_append else os.O_RDONLY
    try:
        file = open(os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o600), "rb")  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"cannot {'write' if to_append else 'read'} {path}: {error.strerror}") from None
    with file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise UsageError(f"{path} is not a regular file")
        if to_append:
            _lock(file, path)
        yield WatchFile(path, file)


def _lock(file: BinaryIO, path: str) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UsageError(
            f"another leak-watch is writing {path}",
            "`gdbext leak-watch --read FILE` shows what it has so far.",
        ) from None
    except OSError:
        pass  # Lustre may be mounted without locks
