"""Running gdb on one request, with its own chatter kept from the user."""

import contextlib
import fcntl
import os
import re
import signal
import socket
import tempfile
from typing import BinaryIO, Dict, List, Tuple

from gdbext.arch.processors import for_elf_machine
from gdbext.base import console, disk_reserve, locations, units
from gdbext.base.errors import UsageError
from gdbext.control import watchdog
from gdbext.elf.reader import Elf
from gdbext.linux import liveness, oom_score, paged_heap, scratch
from gdbext.runner import choose_gdb, open_target, protocol, resource_limits
from gdbext.runner.open_target import Opened
from gdbext.runner.request import Request, encode
from gdbext.runner.supervise import PATIENCE_VARIABLE, GdbChild, Outcome
from gdbext.snapshot import packed_cores

_SERVE_SCRIPT = os.path.join(locations.PACKAGE, "gdbui", "serve_script.py")
_SETTINGS = (
    "set confirm off",
    # Scripts named by the target's files are not ours to run.
    "set auto-load gdb-scripts off",
    "set auto-load python-scripts off",
    "set print thread-events off",
    # gdb would otherwise unwind and print the first frame's arguments for nobody to read.
    "set print frame-arguments none",
    "set pagination off",
    # Unasked, gdb would give up at a mere warning, and write a core that holds the daemon's secrets.
    "maint set internal-warning quit no",
    "maint set internal-warning corefile no",
    "maint set internal-error quit yes",
    "maint set internal-error corefile no",
)
# Whatever a reading command asks of it. gdb 8.2 lacks the last, and says so only in its log.
_READ_ONLY = ("set may-write-memory off", "set may-write-registers off", "set may-call-functions off")
# With it, gdb's time to open a core grows as the square of the threads. Only a thread-local expression needs it.
_NO_THREAD_LIBRARY = ("set auto-load libthread-db off", "set libthread-db-search-path /dev/null")
_MOST_LISTED_THREADS = 500
_MOST_CHATTER = 1 << 20
_LONGEST_QUOTE = 300
_NOISE = ("warning:", "BFD:")
_FATAL = re.compile(
    "internal-error:|Recursive internal problem|Fatal signal:|terminate called|virtual memory exhausted"
)


def run(request: Request) -> int:
    """The command's exit code. Its result goes to `console.OUT`."""
    with open_target.opened(request) as target:
        return _run_on(request, target)


def _run_on(request: Request, target: Opened) -> int:
    controls = request.controls
    is_paged = not controls and resource_limits.needs_paging(target.data_bytes)
    outcome, chatter = _run_once(request, target, is_paged)
    took_too_much = isinstance(outcome.shortage, resource_limits.MemoryShortage)
    if took_too_much and target.core and not (is_paged or outcome.has_answered):
        outcome, chatter = _run_once(request, target, is_paged=True)
    if os.environ.get("GDBEXT_DEBUG") == "gdb":
        console.ERR.write(chatter)
    if outcome.shortage and controls:  # it has ended in good order, and reported
        console.tell(str(outcome.shortage))
    elif outcome.shortage:
        raise outcome.shortage
    if outcome.exit_code is None:
        raise _explain(chatter, outcome, target, controls)
    return outcome.exit_code


def _run_once(request: Request, target: Opened, is_paged: bool) -> Tuple[Outcome, str]:
    """With all that gdb said."""
    has_terminal = request.controls and not request.json and _is_at_terminal()
    command_line = _command_line(request, target, has_terminal, is_paged)
    with contextlib.ExitStack() as ours, contextlib.ExitStack() as gdbs:
        inherited: List[int] = []

        def for_gdb(descriptor: int) -> int:
            inherited.append(duplicate(descriptor))
            gdbs.callback(os.close, inherited[-1])
            return inherited[-1]

        def pair() -> Tuple[int, int]:
            near, far = socket.socketpair()
            with far:
                return ours.enter_context(near).fileno(), for_gdb(far.fileno())

        # Before any file is opened, which could take the number of a closed stream.
        stdin, stdout, stderr = map(for_gdb, (0, console.OUT.descriptor, console.ERR.descriptor))
        (progress, progress_end), (calls, calls_end) = pair(), pair()
        watchdog_end = None if target.core else for_gdb(gdbs.enter_context(watchdog.start().channel).fileno())
        log = ours.enter_context(log_file())
        handover = protocol.Handover(
            request.arguments,
            request.is_nested,
            target.core,
            target.pid,
            request.core
            and (request.core if request.core == packed_cores.STDIN else os.path.abspath(request.core)),
            target.is_cut_in_copying,
            os.getpid(),
            has_terminal,
            oom_score.original,
            *(stdin, stdout, stderr, progress_end, calls_end, watchdog_end),
        )
        environment = _environment(request, handover)
        if is_paged:
            file = gdbs.enter_context(resource_limits.paging_file())
            environment.update(paged_heap.ENVIRONMENT, **{paged_heap.VARIABLE: str(for_gdb(file.fileno()))})
        gdb = GdbChild(command_line, environment, log, inherited, bool(target.core), request.controls)
        gdbs.close()
        outcome = gdb.wait(progress, calls, resource_limits.Watch(is_paged))
        log.seek(max(log.seek(0, os.SEEK_END) - _MOST_CHATTER, 0))
        return outcome, log.read().decode("utf-8", "backslashreplace")


def _is_at_terminal() -> bool:
    """In the foreground, too: a prompt in the background would take the shell's input."""
    try:
        return os.isatty(1) and os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def duplicate(descriptor: int) -> int:
    """Clear of gdb's own three streams. A closed stream becomes /dev/null."""
    try:
        return int(fcntl.fcntl(descriptor, fcntl.F_DUPFD, 3))
    except OSError:
        with open(os.devnull, "r+b", buffering=0) as null:
            return duplicate(null.fileno())


def log_file() -> BinaryIO:
    """In RAM if no folder can be written to: a full disk is a common reason to be here."""
    try:
        disk_reserve.require(tempfile.gettempdir(), _MOST_CHATTER)
        return tempfile.TemporaryFile()
    except OSError:
        return scratch.memory_file()


def _command_line(request: Request, target: Opened, has_terminal: bool, is_paged: bool) -> List[str]:
    settings = [*_SETTINGS, *(() if request.controls else _READ_ONLY)]
    if target.threads > _MOST_LISTED_THREADS:
        settings += _NO_THREAD_LIBRARY
    if request.debuginfod:
        settings.append("set debuginfod enabled on")
    if request.sysroot:
        settings.append(f"set sysroot {os.path.abspath(request.sysroot)}")
    if request.debug_dir:
        folders = map(os.path.abspath, request.debug_dir.split(os.pathsep))
        settings.append(f"set debug-file-directory {os.pathsep.join(folders)}")
    if any("\n" in setting for setting in settings):
        raise UsageError("gdb cannot take a folder with a line break in its name")
    # Without -batch, gdb still quits at the end of its empty input, unless it has been given the terminal.
    line = [_gdb(request, target), "-nx", "-q" if has_terminal else "-batch"]
    if is_paged:
        line += ["-ix", paged_heap.__file__]
    for setting in settings:
        line += ["-iex", setting]
    program = target.program or (_program_to_control(target) if request.controls else None)
    if program:
        line.append(f"--se={os.path.abspath(program)}")
    if target.core:
        line.append(f"--core={target.core}")
    # Only the `python` command says plainly that a gdb has no Python.
    return [*line, "-x", locations.LOADER, "-x", _SERVE_SCRIPT, "-ex", "python serve()"]


def _gdb(request: Request, target: Opened) -> str:
    if target.core:
        return choose_gdb.for_core(for_elf_machine(Elf.open(target.core).machine), request.gdb)
    return locations.find_gdb(request.gdb)


def _program_to_control(target: Opened) -> str:
    """gdb reads its symbols before it stops the daemon."""
    if target.start:
        from gdbext.linux import spawn

        return spawn.find_program(target.start[0])
    link = f"/proc/{target.pid}/exe"
    with contextlib.suppress(OSError):
        if os.path.samefile(os.readlink(link), link):
            return os.readlink(link)
    return link  # replaced by an upgrade, or in a container


def _environment(request: Request, handover: protocol.Handover) -> Dict[str, str]:
    environment = locations.gdb_environment()
    if not request.debuginfod:
        environment.pop("DEBUGINFOD_URLS", None)
    environment[protocol.VARIABLE] = encode(handover)
    return environment


def _explain(chatter: str, outcome: Outcome, target: Opened, controls: bool) -> UsageError:
    lines = [
        line
        for line in chatter.replace("\0", "").splitlines()
        if line.strip() and not line.startswith(_NOISE)
    ]
    fatal = [line for line in lines if _FATAL.search(line)]
    said = (fatal[:1] or lines[-1:] or ["it gave no reason"])[0].rstrip(".")[:_LONGEST_QUOTE]
    another = "Try another gdb with --gdb; GDBEXT_DEBUG=gdb shows all it said."
    damaged = f"The core may be damaged. {another}" if target.core else another
    if "Operation not permitted" in chatter and not outcome.has_opened:
        return UsageError(
            "gdb is not allowed to trace the process", "`gdbext doctor -p PID` says what to change."
        )
    if "is not supported in this copy of GDB" in chatter:
        return UsageError(
            "this gdb was built without Python", "Install the full gdb package, or give --gdb PATH."
        )
    if outcome.stuck_seconds:
        return UsageError(
            f"gdb was stuck for {units.duration(outcome.stuck_seconds)} "
            f"{'reading' if outcome.has_opened else 'opening'} the target, and was ended",
            f"{damaged} To wait longer, set {PATIENCE_VARIABLE}, as in 30m.",
        )
    if controls and outcome.returncode == -watchdog.HUNG_SIGNAL:
        return UsageError(
            "gdb hung when the daemon ended or restarted itself, and was ended so as not to hold that up",
            "The daemon's log says which it was. If it runs, try again.",
        )
    if outcome.has_opened and not target.core and target.pid and liveness.is_ending(target.pid):
        return UsageError(
            f"process {target.pid} ended while gdb held it, and gdb did not survive that",
            "Its log says why. If it left a core, so does `gdbext crash-explain -c CORE`.",
        )
    if outcome.returncode == -signal.SIGKILL:
        check = "Its breakpoints were taken out, but check that the daemon still runs."
        memory = f"If the kernel did it, memory ran out: see `dmesg`. {resource_limits.ELSEWHERE}"
        return UsageError("gdb was killed", check if controls else memory)
    if outcome.returncode < 0 or fatal:
        return UsageError(
            f"gdb crashed: {said if fatal else units.signal_name(-outcome.returncode)}", damaged
        )
    if outcome.has_opened:
        return UsageError(f"gdb ended before the command did: {said}", another)
    return UsageError(
        f"gdb could not open the target: {said}",
        "`gdbext doctor` checks gdb; GDBEXT_DEBUG=gdb shows all it said.",
    )
