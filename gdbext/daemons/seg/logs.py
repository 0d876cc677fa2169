"""What became of the log file under the module. Each check says whether it found something."""

import errno
import math
import os
import stat
from typing import NamedTuple, Optional

from gdbext.base import units
from gdbext.base.problems import ERROR, NOTE, WARNING, Problems
from gdbext.daemons.seg.disk import Disk, NoFileInformation
from gdbext.daemons.seg.state import State, Stream
from gdbext.linux.open_files import OpenFile
from gdbext.linux.process_facts import ProcessFacts

RESTART = "Restart the SEG with -t set to the time of the last event that it delivered."

_UNREADABLE_KINDS = {"directory": "it is a directory", "unresponsive": "its file system does not answer"}
# Above NFS's attribute cache, and a file server's clock skew.
_UNREAD_SECONDS = 120


class LogPosition(NamedTuple):
    keeps_open: bool  # pbs opens its log for each poll
    stream: Optional[Stream]
    offset: Optional[int]  # of the first byte that the module has not been given
    size: Optional[int]


def position(state: State, facts: Optional[ProcessFacts]) -> LogPosition:
    stream, offset = state.stream, state.optional("log_offset")
    file = _open_file(facts, stream)
    if stream:
        read_to = file.offset if file else stream.known_offset
        offset = None if read_to is None else max(read_to - stream.unread_bytes, 0)
    size = file.size_bytes if file and file.kind == "file" else None
    return LogPosition(state.record.has("fp"), stream, offset, size)


def _open_file(facts: Optional[ProcessFacts], stream: Optional[Stream]) -> Optional[OpenFile]:
    files = facts.open_files if facts and stream else []
    return next((file for file in files if stream and file.descriptor == stream.descriptor), None)


def check_rotated_logs(
    state: State, facts: Optional[ProcessFacts], seen_spinning: bool, problems: Problems
) -> bool:
    """For a busy module. Only lsf goes back to rotated logs."""
    in_rotated_log, problem = state.optional("is_current_file") == 0, _index_problem(state, facts)
    # A rotated log starts with the time of its last event, which the module reads before anything else.
    if (
        not problem
        and in_rotated_log
        and state.record.number("end_of_file_timestamp") < state.start_timestamp
    ):
        problem = (
            f"{state.path} has no `#TIME` header, or cannot be read, so the module picks it again each time"
        )
    if problem or (seen_spinning and in_rotated_log):
        folder = state.record.text("log_dir")
        problems.find(
            "spinning-on-rotated-log",
            ERROR,
            "the module spins on a rotated log, and never gets to the new events: " + (problem or state.path),
            f"Move that file out of {folder}, and leave rotation to LSF. Events may have been repeated.",
            path=state.path,
        )
        return True
    return False


def check_read_error(state: State, facts: Optional[ProcessFacts], spinning: bool, problems: Problems) -> bool:
    stream = state.stream
    file = _open_file(facts, stream)
    evidence = _UNREADABLE_KINDS.get(file.kind) if file else None
    if stream and (stream.has_error or (file and file.kind == "unresponsive")):
        _report_read_error(state.path, evidence or "the FILE's error flag is set", spinning, problems)
        return True
    return False


def _index_problem(state: State, facts: Optional[ProcessFacts]) -> str:
    """What is wrong with the file that lsf watches to notice rotations, if anything can be seen."""
    if not (facts and state.record.has("event_idx_path")):
        return ""
    path = state.record.text("event_idx_path")
    try:
        status = Disk(facts).status(path)
    except NoFileInformation:
        return ""  # if nothing else explains the spin, the report is incomplete
    if isinstance(status, OSError):
        return (
            ""
            if status.errno in (errno.ENOENT, errno.EACCES)
            else f"{path} cannot be read ({status.strerror})"
        )
    return f"{path} is a directory" if stat.S_ISDIR(status.st_mode) else ""


def check_log(
    state: State, facts: Optional[ProcessFacts], poll_at: Optional[float], problems: Problems
) -> bool:
    """For a module between two polls. During one, its FILE may be half replaced.

    `poll_at` is when the next is due, which dates the last even if the daemon has since been held.
    """
    read_by = -math.inf if poll_at is None else poll_at - _UNREAD_SECONDS
    stream = state.stream
    if state.record.has("fp") and stream is None:
        _report_no_stream(state, problems)
        return True
    if facts is None:
        raise NoFileInformation(
            f"a core does not say whether {state.path} was deleted, rotated or truncated",
            "Run seg-check with -p, or on a file from `gdbext snapshot`.",
        )
    if stream is None:
        return _check_reopened_log(state, Disk(facts), read_by, problems)
    file = _open_file(facts, stream)
    if file is None:
        raise NoFileInformation(
            f"descriptor {stream.descriptor} of {state.path} was not among the open files",
            "Run the command again; if it stays so, something closed it under the module.",
        )
    has_changed = file.kind != "unresponsive" and _check_open_log(state, file, Disk(facts), problems)
    # Each poll reads to the end, so old bytes that remain show a fault whatever its cause.
    unread = file.size_bytes - file.offset if file.kind == "file" and file.modified_at < read_by else 0
    if unread <= 0 or stream.has_error:
        return has_changed
    problems.find(
        "log-unread",
        WARNING,
        f"the module polls, but has not read the last {unread:,} bytes of {state.path}, "
        f"written {units.duration(facts.taken_at - file.modified_at)} ago "
        f"(FILE flags: {', '.join(stream.flag_names) or 'none'})",
        f"If a second run shows the same offset, it has stopped reading. {RESTART}",
        path=state.path,
        unread_bytes=unread,
    )
    return True


def _report_no_stream(state: State, problems: Problems) -> None:
    if state.scheduler in ("lsf", "fork", "condor"):
        problems.find(
            "log-not-reopened",
            ERROR,
            f"{state.path} is not open, and the {state.scheduler} module polls on without ever opening it again",
            f"The new log was not there yet when the module noticed a rotation. {RESTART}",
            path=state.path,
        )
    else:
        problems.find(
            "log-missing",
            WARNING,
            f"{state.path} is not open; the {state.scheduler} module is waiting for it to appear",
            "Check log_path in the module's configuration, and that the scheduler writes this log.",
            path=state.path,
        )


def _check_open_log(state: State, file: OpenFile, disk: Disk, problems: Problems) -> bool:
    replaced = file.deleted or not _path_names(state.path, file, disk)
    if not replaced and not (file.kind == "file" and file.offset > file.size_bytes):
        return False
    if _will_notice(state, replaced, disk):
        problems.find(
            "rotation-pending",
            NOTE,
            f"{state.path} has just been rotated, which the module should notice at its next poll",
            "Run the command again in a few seconds.",
            path=state.path,
        )
    elif file.deleted:
        problems.find(
            "log-deleted",
            ERROR,
            f"descriptor {file.descriptor} is open on a deleted {state.path}, so no new event is seen"
            + (
                f"; the file now at that path has {units.size(file.at_path.size_bytes)}"
                if file.at_path
                else ""
            ),
            RESTART,
            path=state.path,
            inode=file.inode,
        )
    elif replaced:
        problems.find(
            "log-rotated",
            ERROR,
            f"the module wants {state.path}, but descriptor {file.descriptor} is still open on {file.path}, "
            "so no new event is seen",
            f"The {state.scheduler} module does not follow this kind of rotation. {RESTART}",
            path=state.path,
            open_path=file.path,
        )
    else:
        _report_truncated(state.path, file.offset, file.size_bytes, problems)
    return True


def _path_names(path: str, file: OpenFile, disk: Disk) -> bool:
    if os.path.normpath(path) == file.path:
        return file.at_path is None or file.at_path.inode == file.inode
    # Either the file was renamed, or the path goes through a link.
    if not disk.is_running and file.path.startswith(os.path.normpath(path)):
        return False
    status = disk.status(path)
    if not isinstance(status, OSError):
        return status.st_ino == file.inode
    if status.errno == errno.ENOENT and disk.is_running:
        return False
    raise _cannot_see(path, status)


def _will_notice(state: State, replaced: bool, disk: Disk) -> bool:
    if state.scheduler == "sge":
        return replaced
    if not state.record.has("event_idx_path"):
        return False
    status = disk.status(state.record.text("event_idx_path"))
    remembered = state.record.number("event_idx_stat.st_mtim.tv_sec|event_idx_stat.st_mtime")
    return not isinstance(status, OSError) and disk.is_older(status) and int(status.st_mtime) != remembered


def _check_reopened_log(state: State, disk: Disk, read_by: float, problems: Problems) -> bool:
    """pbs opens the day's log at each poll, and remembers an offset in it."""
    path, offset = state.path, state.record.number("log_offset")
    status = disk.status(path)
    if isinstance(status, OSError):
        if status.errno != errno.ENOENT or not disk.is_running:
            raise _cannot_see(path, status)
        if offset:
            problems.find(
                "log-deleted",
                ERROR,
                f"{path} is gone, and the module will skip the first {offset:,} bytes of a new one",
                RESTART,
                path=path,
            )
        else:
            problems.find(
                "log-missing", NOTE, f"{path} does not exist yet; the module is waiting for it", path=path
            )
    elif stat.S_ISDIR(status.st_mode):
        _report_read_error(path, "it is a directory", False, problems)
    elif status.st_size < offset:
        if not (disk.is_running or disk.is_older(status)):
            raise NoFileInformation(f"{path} has changed since the snapshot", "Run seg-check with -p.")
        _report_truncated(path, offset, status.st_size, problems)
    else:
        later = disk.later_log(path) if status.st_size > offset and status.st_mtime < read_by else None
        if not later:
            return False
        problems.find(
            "log-rotated",
            ERROR,
            f"the server has moved on to {later}, but the module waits for the end of a line in {path}",
            "Append a newline to that file, and the module will go on.",
            path=path,
        )
    return True


def _cannot_see(path: str, error: OSError) -> NoFileInformation:
    return NoFileInformation(
        f"whether {path} was replaced or truncated is unknown: {error.strerror}",
        "Run seg-check with -p, as a user who can see that file.",
    )


def _report_truncated(path: str, offset: int, size: int, problems: Problems) -> None:
    problems.find(
        "log-truncated",
        ERROR,
        f"{path} has {size:,} bytes, but the module reads on from byte {offset:,}, so it misses new events",
        f"The log was truncated or replaced by a shorter one, as by logrotate's copytruncate. {RESTART}",
        path=path,
        offset_bytes=offset,
        size_bytes=size,
    )


def _report_read_error(path: str, evidence: str, spinning: bool, problems: Problems) -> None:
    consequence = "retries without a pause" if spinning else "polls on in silence"
    problems.find(
        "spinning-on-read-error" if spinning else "log-read-error",
        ERROR,
        f"reading {path} fails ({evidence}), and the module {consequence}",
        f"Check that it is a regular file, and not a stale NFS handle. {RESTART}",
        path=path,
    )
