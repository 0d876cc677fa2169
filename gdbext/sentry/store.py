"""sentry's folder. An incident is a record, its text and perhaps a core, under one name; the record comes last."""

import contextlib
import fcntl
import glob
import hashlib
import json
import os
import re
import stat
import time
from typing import Iterator, List, NamedTuple, Optional

from gdbext.base import disk_reserve, units
from gdbext.base.errors import UsageError
from gdbext.linux import whole_files
from gdbext.linux.whole_files import Unfinished
from gdbext.report import Row

RECORD, TEXT, CORE = ".json", ".txt", ".core"
_NAME = re.compile(r"(\d{8}T\d{6}Z(?:\.\d+)?_([\w.+-]+))(\.json|\.txt|\.core)", re.ASCII)
_LONGEST_LABEL = 100
_STALE_SECONDS = 86400
REPORT_BYTES = 1 << 20  # that are set aside for one


class _File(NamedTuple):
    stem: str  # they sort by time
    label: str  # the program and the signature
    suffix: str
    size: int


class Kept(NamedTuple):
    record_path: str
    core_path: Optional[str]
    is_repeat: bool


class Store:
    """Several may share a folder. None touches a file that it could not have made."""

    def __init__(self, folder: str, most_bytes: int, reserve_bytes: int) -> None:
        self.folder, self._most, self._reserve = os.path.abspath(folder), most_bytes, reserve_bytes
        try:
            os.makedirs(self.folder, 0o700, exist_ok=True)
            status = os.stat(self.folder)
            with Unfinished(self.folder):
                pass
        except OSError as error:
            raise UsageError(f"cannot write in {folder}: {error.strerror}", "Give another --dir.") from None
        if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise UsageError(
                f"others may write in {folder}, and cores hold the daemon's secrets",
                "Give --dir a folder of your own, or a new one.",
            )

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        os.makedirs(self.folder, 0o700, exist_ok=True)  # somebody may have cleared it away
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # NFS locks no folder
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)

    def _files(self) -> List[_File]:
        found = []
        for match in filter(None, map(_NAME.fullmatch, os.listdir(self.folder))):
            with contextlib.suppress(FileNotFoundError):
                size = os.lstat(os.path.join(self.folder, match.group())).st_blocks * 512
                found.append(_File(match.group(1), match.group(2), match.group(3), size))
        return sorted(found, key=lambda each: (each.stem.partition("Z")[0], len(each.stem), each.stem))

    def _path(self, stem: str, suffix: str) -> str:
        return os.path.join(self.folder, stem + suffix)

    def latest_at(self) -> Optional[float]:
        with self._locked():
            records = [each for each in self._files() if each.suffix == RECORD]
            return os.stat(self._path(records[-1].stem, RECORD)).st_mtime if records else None

    def _disk_room(self) -> float:
        room, status = disk_reserve.room_above(self.folder), os.statvfs(self.folder)
        return float("inf") if room is None else min(room, status.f_bavail * status.f_frsize - self._reserve)

    def why_no_room(self, size: int, may_evict: bool = False) -> str:
        """For a core that is yet to be written. Until it proves an incident, nothing makes way for it."""
        with self._locked():
            if size + REPORT_BYTES > self._most:
                return f"its {units.size(size)} exceed the folder's limit of {units.size(self._most)}"
            if self._disk_room() < size + REPORT_BYTES and not (
                may_evict and self._evict(0, size + REPORT_BYTES)
            ):
                return f"its {units.size(size)} would leave less than the reserve of free disk"
        return ""

    def _evict(self, new_bytes: int, unwritten_bytes: int) -> bool:
        """The oldest repeats, then the oldest cores, then the oldest reports; but nothing if that would not do."""
        files = self._files()
        first_of = {each.label: each.stem for each in reversed(files)}
        files.sort(key=lambda each: (each.stem == first_of[each.label]) * (1 + (each.suffix != CORE)))
        total = sum(each.size for each in files)
        lacking = max(total + new_bytes - self._most, unwritten_bytes - self._disk_room())
        if lacking > total:
            return False
        last = None
        for each in files:
            if lacking <= 0 and not (last and last.suffix != CORE and last.stem == each.stem):
                break
            os.unlink(self._path(each.stem, each.suffix))
            lacking, last = lacking - each.size, each
        for path in glob.glob(os.path.join(glob.escape(self.folder), whole_files.PARTIAL)):
            if os.lstat(path).st_mtime < time.time() - _STALE_SECONDS:
                os.unlink(path)
        return True

    def has_core(self, program: str, signature: str) -> bool:
        with self._locked():
            return self._core_of(_label(program, signature)) is not None

    def _core_of(self, label: str) -> Optional[_File]:
        return next((each for each in self._files() if (each.label, each.suffix) == (label, CORE)), None)

    def keep(
        self, record: Row, text: str, signature: str, core: Optional[Unfinished], may_repeat: bool = True
    ) -> Kept:
        """A repeat has no core of its own while an earlier one's is there. Raises OSError."""
        label = _label(record["target"].get("program") or "", signature)
        with self._locked():
            is_repeat = may_repeat and any(each.label == label for each in self._files())
            reports = 2 * len(json.dumps(record)) + len(text) + 8192
            if is_repeat:
                self._evict(reports, reports)  # first, as that may take the earlier core
            earlier = self._core_of(label) if is_repeat else None
            core = None if earlier else core
            if core:
                core.sync()
            size = os.fstat(core.file.fileno()).st_blocks * 512 if core else 0
            if not self._evict(size + reports, reports):
                core = None
                if not self._evict(reports, reports):
                    raise disk_reserve.Reached
            stem = self._new_stem(label)
            core_path = self._path(stem, CORE) if core else earlier and self._path(earlier.stem, CORE)
            if core and core_path:
                core.name(core_path)
            kept = Kept(self._path(stem, RECORD), core_path, is_repeat)
            record["target"]["core"] = core_path if core else record["target"].get("core")
            record["summary"]["incident"].update(signature=signature, core=core_path, repeat=kept.is_repeat)
            whose = "The core" if core else "The core of an earlier incident like it"
            whole_files.write(self._path(stem, TEXT), text + f"{whose} is {core_path}\n" * bool(core_path))
            whole_files.write(kept.record_path, json.dumps(record) + "\n")
            return kept

    def _new_stem(self, label: str) -> str:
        now, stems = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), {each.stem for each in self._files()}
        choices = (f"{now}{f'.{number}' * bool(number)}_{label}" for number in range(len(stems) + 1))
        return next(stem for stem in choices if stem not in stems)


def _label(program: str, signature: str) -> str:
    """A daemon chooses its own name, so that must not choose the path."""
    label = re.sub(r"[^A-Za-z0-9+-]", "-", program) + "_" + re.sub(r"[^A-Za-z0-9+-]", "-", signature)
    digest = hashlib.sha256(label.encode()).hexdigest()[:10]
    return label if len(label) <= _LONGEST_LABEL else f"{label[:_LONGEST_LABEL]}-{digest}"
