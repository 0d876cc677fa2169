"""The censuses of a watch, and the file that keeps them. docs/watch-format.md gives its format."""

import contextlib
import fcntl
import json
import os
import stat
from typing import BinaryIO, Iterator, List, Optional

from gdbext.base.errors import UsageError
from gdbext.base.serialise import from_plain, to_plain
from gdbext.growth.census import FORMAT, Census
from gdbext.linux import scratch

_MOST_KEPT = 400
_LONGEST_LINE = 1 << 22
_LATEST_TIME = 1 << 35
_START = b'{"format":1,"written_by":"gdbext'  # a first line that is damaged must still begin as ours do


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

    def read(self) -> History:
        history = History()
        self._file.seek(0)
        lines = (line.strip() for line in iter(lambda: self._file.readline(_LONGEST_LINE), b""))
        for number, line in enumerate(filter(None, lines)):
            census = self._parse(line)
            if census:
                history.add(census)
            elif number == 0 and not line.startswith(_START[: len(line)]):
                raise UsageError(f"{self.path} is not a file of leak-watch", "Give another file.")
            else:
                history.damaged_lines += 1
        return history

    def _parse(self, line: bytes) -> Optional[Census]:
        try:
            plain = json.loads(line.decode("utf-8-sig"))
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
