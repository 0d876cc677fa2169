"""The half of a launcher run that happens inside gdb."""

import contextlib
import json
import os
import signal
import stat
import traceback
from typing import Any, List, NamedTuple, Optional

from gdbext.base import console, disk_reserve
from gdbext.base.errors import UsageError
from gdbext.commands import catalogue, parsing, running
from gdbext.commands.declaration import Command, Needs, Options
from gdbext.report import EXIT_CODES, Report, Row

REQUEST_VARIABLE = "GDBEXT_REQUEST"
# On the progress pipe: any number of these, then the exit code in decimal.
ALIVE = b"."
ANSWERING = b"!"  # once, before the first byte of the result
_LARGE_RESULT = 1 << 20  # a short report may still be saved on a disk that is nearly full
_ALIVE_EVERY_CPU_SECONDS = 0.5


class Request(NamedTuple):
    """Travels in the environment, so that no path or argument is ever parsed by gdb."""

    arguments: List[str]  # the launcher's own, the command's name first
    core: Optional[str]
    pid: Optional[int]
    target: Row  # overrides for the report's description of the target
    launcher: int  # its pid
    has_terminal: bool
    oom_score: str  # the user's own
    stdin: int  # inherited descriptors
    stdout: int
    stderr: int
    progress: int  # a pipe; gdb's own exit code cannot tell a finding from a failure
    calls: int  # a socket, for what a paged gdb cannot fork for
    keeper: Optional[int]  # a socket, if gdb is to attach

    def encode(self) -> str:
        """Text goes as its bytes, since the two Pythons may disagree on the locale's encoding."""
        return json.dumps(_respelled(self, lambda text: os.fsencode(text).decode("latin-1")))

    @classmethod
    def decode(cls, encoded: str) -> "Request":
        return cls(*_respelled(json.loads(encoded), lambda text: os.fsdecode(text.encode("latin-1"))))


def _respelled(value: Any, respell: Any) -> Any:
    if isinstance(value, dict):
        return {key: _respelled(item, respell) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_respelled(item, respell) for item in value]
    return respell(value) if isinstance(value, str) else value


def serve() -> None:
    from gdbext.control import watchdog
    from gdbext.gdbapi import process_exit
    from gdbext.gdbapi.session import SESSION
    from gdbext.linux import forking

    request = Request.decode(os.environ.pop(REQUEST_VARIABLE))
    console.OUT.redirect(request.stdout)
    console.ERR.redirect(request.stderr)
    for descriptor in (request.stdin, request.stdout, request.stderr, request.progress, request.calls):
        os.set_inheritable(descriptor, False)
    forking.delegate_to(request.calls)
    if request.keeper is not None:
        os.set_inheritable(request.keeper, False)
        watchdog.adopt(request.keeper)
    SESSION.core_path = request.core
    command = catalogue.commands(internal=True)[request.arguments[0]]
    if request.core and not SESSION.is_open():
        return  # the launcher explains, from gdb's log
    exit_code = _exit_code_of(command, request)
    with contextlib.suppress(BrokenPipeError):
        os.write(request.progress, str(exit_code).encode())
    if request.core or process_exit.is_unnoticed():
        os._exit(0)  # there is nothing to detach from, and freeing gdb's tables takes time


def _show_signs_of_life(progress: int, repeatedly: bool) -> None:
    """Python runs a handler only between its own steps, so these cease when gdb's own code loops."""

    def show(*_: object) -> None:
        with contextlib.suppress(OSError):
            os.write(progress, ALIVE)

    show()
    if repeatedly:
        signal.signal(signal.SIGVTALRM, show)
        signal.siginterrupt(signal.SIGVTALRM, False)
        signal.setitimer(signal.ITIMER_VIRTUAL, _ALIVE_EVERY_CPU_SECONDS, _ALIVE_EVERY_CPU_SECONDS)


def _exit_code_of(command: Command, request: Request) -> int:
    from gdbext.gdbapi import attaching

    def answer() -> int:
        options = parsing.parser_for(command, in_launcher=True).parse_args(request.arguments[1:])
        attaching.stops_all = options.stop_all
        return (_control if command.needs is Needs.CONTROL else _read)(command, options, request).exit_code

    try:
        return running.to_exit_code(answer)
    except Exception:
        if not os.environ.get("GDBEXT_DEBUG"):
            raise
        console.ERR.write(traceback.format_exc())
        return EXIT_CODES["incomplete"]
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _read(command: Command, options: Options, request: Request) -> Report:
    from gdbext.gdbapi import attaching
    from gdbext.gdbapi.session import SESSION
    from gdbext.linux import signals

    try:
        if request.pid:
            attaching.attach(request.pid)
            signals.unblock()
        _show_signs_of_life(request.progress, repeatedly=True)
        report = running.run_on_target(command, options, SESSION.target(), request.target)
    finally:
        if request.pid:
            attaching.detach()  # first, as a pager may keep the result waiting
    _write(report, options, request)
    return report


def _control(command: Command, options: Options, request: Request) -> Report:
    from gdbext.gdbapi import attaching
    from gdbext.gdbapi import control as gdb_control
    from gdbext.linux import procfs
    from gdbext.linux.spawn import Heritage

    _show_signs_of_life(request.progress, repeatedly=False)
    variables = (entry.partition(b"=") for entry in procfs.read(request.launcher, "environ").split(b"\0"))
    heritage = Heritage(
        {name: value for name, _, value in variables if name},
        request.stdin,
        request.stderr,
        request.oom_score,
    )
    control = gdb_control.LaunchedControl(request.pid, heritage, request.has_terminal)
    try:
        report = running.run_controlling(command, options, control)
    finally:
        if not control.keeps_daemon:
            attaching.detach()
    report.target.update(request.target)
    _write(report, options, request)
    if control.keeps_daemon:
        console.OUT.write("\n")
        gdb_control.open_prompt(request.stdin, request.stdout, request.stderr)
    return report


def _write(report: Report, options: Options, request: Request) -> None:
    try:
        for number, text in enumerate(running.render(report, options, request.stdout)):
            if len(text) > _LARGE_RESULT and stat.S_ISREG(os.fstat(request.stdout).st_mode):
                disk_reserve.require(request.stdout, len(text))
            if not number:
                os.write(request.progress, ANSWERING)
            console.OUT.write(text)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write the result: {error.strerror}") from None
