"""One snapshot: prepare, pause and copy, resume, write."""

import errno
import os
import time
from typing import BinaryIO, Dict, List, NamedTuple, Set, Tuple

from gdbext import __version__, units
from gdbext.errors import UsageError
from gdbext.target import facts, open_files, procfs, scratch
from gdbext.target.corefile import NT_AUXV
from gdbext.target.elf import Note
from gdbext.target.facts import ProcessFacts
from gdbext.target.snapshot import carrying, copying, note, pages, writer
from gdbext.target.snapshot.note import SnapshotNote
from gdbext.target.snapshot.pause import PauseTooLong, StoppedThread, Tracer, in_tracer

STREAMED = (
    "too little memory is free for a copy in RAM, so the daemon was streamed to disk, in a longer pause"
)
_MOST_OFFSETS = 256  # of open files, read again during the pause so that they agree with the memory
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Settings(NamedTuple):
    name: str  # of the file, for messages
    max_pause: float
    stream: bool = False
    temporary: bool = False


class Taken(NamedTuple):
    note: SnapshotNote
    method: str  # "ram" or "stream"
    copied_bytes: int
    threads: int
    withheld_bytes: int


class _Moment(NamedTuple):
    """All that is gathered during the pause, but for the memory."""

    at: float
    threads: List[Tuple[StoppedThread, List[Note]]]
    planned: List[pages.Planned]
    layout: writer.Layout
    offsets: Dict[int, int]


def take(pid: int, file: BinaryIO, settings: Settings) -> Taken:
    """Write a snapshot of the process to an empty file."""

    def work(tracer: Tracer) -> Taken:
        try:
            return _Snapshot(pid, file.fileno(), settings).take(tracer)
        except (ProcessLookupError, PermissionError) as error:
            raise procfs.cannot_open(pid, error) from None
        except OSError as error:
            if error.errno == errno.ENOMEM:
                raise MemoryError from None
            advice = "Free some space, or choose another disk." if error.errno in _NO_ROOM else ""
            raise UsageError(f"cannot write {settings.name}: {error.strerror}", advice) from None

    try:
        return in_tracer(pid, settings.max_pause, work)
    except MemoryError:
        raise UsageError(
            f"there is too little memory to copy process {pid}", "Free some, or use --attach."
        ) from None
    except UsageError:
        procfs.live_thread(pid)  # if the process has exited, that is the cause of whatever failed
        raise


def temporary(pid: int, max_pause: float) -> Tuple[BinaryIO, Taken]:
    """A snapshot that is gone when its file is closed."""
    planned = pages.plan(procfs.live_thread(pid), set())
    file = scratch.unnamed_file(pages.data_bytes(planned), writer.lay_out(planned, 0).end)
    try:
        return file, take(pid, file, Settings("the temporary copy", max_pause, temporary=True))
    except BaseException:
        file.close()
        raise


class _Snapshot:
    def __init__(self, pid: int, file: int, settings: Settings) -> None:
        self._pid, self._file, self._settings = pid, file, settings
        thread = procfs.live_thread(pid)
        self._arch = procfs.arch(thread)
        self._process_notes = writer.process_notes(pid, self._arch)
        self._cargo = carrying.find(thread)
        # A copy that nobody else will see may hold them, and a leak scan needs the pointers in them.
        self._withheld: Set[int] = set() if settings.temporary else pages.not_to_be_dumped(thread)
        self._copier = self._prepare_copier(thread)
        self._facts = facts.read(pid)
        self._followed_files = [file for file in self._facts.open_files if file.kind == "file"][
            :_MOST_OFFSETS
        ]
        # The numbers that the pause will fill in may have more digits.
        self._note_room = 2 * len(note.encode(self._note(self._facts, 0, [], 0))) + pages.PAGE

    def _prepare_copier(self, thread: int) -> copying.Copier:
        started = time.process_time()
        planned = pages.plan(thread, self._withheld)
        pieces = writer.lay_out(planned, 0).pieces
        planning = time.process_time() - started
        size = pages.data_bytes(planned)
        self._require_space(size + sum(len(item.data) for item in self._cargo))
        copier: copying.Copier = copying.Streamed(self._file)
        swapped = procfs.kilobytes(procfs.status(thread).get("VmSwap"))
        if not self._settings.stream and scratch.fits_in_memory(size + swapped):
            try:
                copier = copying.ThroughRam(self._file, size)
            except OSError as error:
                if error.errno != errno.ENOMEM:
                    raise
        if swapped and scratch.fits_in_memory(swapped):
            copier.swap_in(thread, pieces)
        least = planning + copier.least_seconds(thread, pieces)
        if least > self._settings.max_pause:
            raise PauseTooLong(
                f"did not stop process {self._pid}: copying its {units.size(size)} would take at least "
                f"{units.duration(least)}, and the limit is {units.duration(self._settings.max_pause)}",
                "Allow more with --max-pause. Slurm's clients give up after 10 s.",
            )
        return copier

    def _require_space(self, size: int) -> None:
        room = scratch.free_space(self._file)
        if room is not None and room < size:
            raise UsageError(
                f"there is no space for {self._settings.name}: it needs {units.size(size)}, "
                f"and {units.size(room)} can be used there",
                "Free some space, or choose another disk.",
            )

    def take(self, tracer: Tracer) -> Taken:
        moment, pause = tracer.pause(self._copy)
        self._copier.finish()
        written = self._write(moment, pause)
        withheld = [entry.mapping for entry in moment.planned if entry.mapping.start in self._withheld]
        return Taken(
            written,
            self._copier.name,
            pages.data_bytes(moment.planned),
            len(moment.threads),
            sum(mapping.end - mapping.start for mapping in withheld if "w" in mapping.permissions),
        )

    def _copy(self, threads: List[StoppedThread]) -> _Moment:
        thread = threads[0].tid
        if not self._facts.is_running():  # its pid has passed to another process
            raise procfs.exited(self._pid)
        if Note(b"CORE", NT_AUXV, procfs.read(thread, "auxv")) not in self._process_notes:
            raise UsageError(
                f"process {self._pid} started another program meanwhile", "Run the command again."
            )
        planned = pages.plan(thread, self._withheld)
        layout = writer.lay_out(planned, writer.header_room(planned, len(threads), self._note_room))
        moment = _Moment(
            at=time.time(),
            threads=[(stopped, writer.extra_registers(stopped, self._arch)) for stopped in threads],
            planned=planned,
            layout=layout,
            offsets=open_files.current_offsets(thread, self._followed_files),
        )
        self._copier.copy(thread, layout.pieces)
        # What was read of a process that was being killed may be anything.
        if procfs.has_ended(thread) or not procfs.read(thread, "maps", 1):
            raise procfs.exited(self._pid)
        return moment

    def _note(self, process: ProcessFacts, pause: float, stuck: List[int], files_from: int) -> SnapshotNote:
        return SnapshotNote(
            format=note.FORMAT,
            written_by=f"gdbext {__version__}",
            temporary=self._settings.temporary,
            pause_seconds=round(pause, 6),
            process=process,
            stuck_threads=stuck,
            files=carrying.place(self._cargo, files_from),
        )

    def _write(self, moment: _Moment, pause: float) -> SnapshotNote:
        files = [
            open_files.moved_to(f, moment.offsets.get(f.descriptor, f.offset)) for f in self._facts.open_files
        ]
        process = self._facts.seen_from_inside()._replace(taken_at=moment.at, open_files=files)
        stuck = [thread.inner_tid for thread, _ in moment.threads if thread.stuck]
        own = self._note(process, pause, stuck, moment.layout.end)
        notes = [
            *self._process_notes,
            writer.files_note(moment.planned, self._arch),
            Note(note.OWNER, note.FACTS, note.encode(own)),
        ]
        for thread, more in moment.threads:
            notes += [writer.status_note(thread, self._arch), *more]
        code = carrying.code_offsets(self._cargo, own.files, moment.planned)
        headers = writer.headers(self._arch, writer.served_from(moment.layout.segments, code), notes)
        end = moment.layout.end
        for item, placed in zip(self._cargo, own.files):
            scratch.write_all(self._file, memoryview(item.data), placed.offset)
            end = writer.round_up(placed.offset + placed.size_bytes)
        os.ftruncate(self._file, end)
        scratch.write_all(self._file, headers, 0)
        return own
