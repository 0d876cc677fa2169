"""The half of a launcher run that happens inside gdb."""

import contextlib
import os
import signal
import stat
import traceback

from gdbext.base import console, disk_reserve
from gdbext.base.errors import UsageError
from gdbext.commands import catalogue, output, parsing, running
from gdbext.commands.declaration import Command, Needs, Options
from gdbext.report import EXIT_CODES, Report
from gdbext.runner import protocol
from gdbext.runner.protocol import ALIVE, ANSWERING, Handover
from gdbext.runner.request import decode

_LARGE_RESULT = 1 << 20  # a short report may still be saved on a disk that is nearly full
_ALIVE_EVERY_CPU_SECONDS = 0.5


def serve() -> None:
    from gdbext.control import watchdog
    from gdbext.gdbapi import process_exit
    from gdbext.gdbapi.session import SESSION
    from gdbext.linux import forking

    handover = Handover(*decode(os.environ.pop(protocol.VARIABLE)))
    console.OUT.redirect(handover.stdout)
    console.ERR.redirect(handover.stderr)
    for descriptor in (handover.stdin, handover.stdout, handover.stderr, handover.progress, handover.calls):
        os.set_inheritable(descriptor, False)
    forking.delegate_to(handover.calls)
    if handover.watchdog is not None:
        os.set_inheritable(handover.watchdog, False)
        watchdog.adopt(handover.watchdog)
    SESSION.core_path, SESSION.is_users_gdb = handover.core, False
    command = catalogue.commands(internal=True)[handover.arguments[0]]
    if handover.core and not SESSION.is_open():
        return  # the launcher explains, from gdb's log
    exit_code = _exit_code_of(command, handover)
    with contextlib.suppress(BrokenPipeError):
        os.write(handover.progress, str(exit_code).encode())
    if handover.core or process_exit.is_unnoticed():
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


def _exit_code_of(command: Command, handover: Handover) -> int:
    from gdbext.gdbapi import attaching

    def answer() -> int:
        options = parsing.parser_for(command, in_launcher=True).options(handover.arguments[1:])
        attaching.stops_all = options.stop_all
        report = (_control if command.needs is Needs.CONTROL else _read)(command, options, handover)
        return output.exit_code(report, options)

    try:
        return output.to_exit_code(
            answer, handover.arguments, protocol.send_error if handover.is_nested else None
        )
    except Exception:
        if not os.environ.get("GDBEXT_DEBUG"):
            raise
        console.ERR.write(traceback.format_exc())
        return EXIT_CODES["incomplete"]
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _read(command: Command, options: Options, handover: Handover) -> Report:
    from gdbext.gdbapi import attaching
    from gdbext.gdbapi.session import SESSION
    from gdbext.linux import signals

    try:
        if handover.pid:
            attaching.attach(handover.pid)
            signals.unblock()
        _show_signs_of_life(handover.progress, repeatedly=True)
        target = SESSION.target()
        if target.core and handover.is_cut_in_copying:
            target.core.advice_if_cut = "Its packed file is cut short, so copy that again."
        report = running.run_on_target(command, options, target, handover.given_core)
    finally:
        if handover.pid:
            attaching.detach()  # first, as a pager may keep the result waiting
    _write(report, options, handover)
    return report


def _control(command: Command, options: Options, handover: Handover) -> Report:
    from gdbext.gdbapi import attaching
    from gdbext.gdbapi import control as gdb_control
    from gdbext.linux import procfs
    from gdbext.linux.spawn import Heritage

    _show_signs_of_life(handover.progress, repeatedly=False)
    variables = (entry.partition(b"=") for entry in procfs.read(handover.launcher, "environ").split(b"\0"))
    heritage = Heritage(
        {name: value for name, _, value in variables if name},
        handover.stdin,
        handover.stderr,
        handover.oom_score,
    )
    control = gdb_control.LaunchedControl(handover.pid, heritage, handover.has_terminal)
    try:
        report = running.run_controlling(command, options, control)
    finally:
        if not control.keeps_daemon:
            attaching.detach()
    _write(report, options, handover)
    if control.keeps_daemon:
        console.OUT.write("\n")
        gdb_control.open_prompt(handover.stdin, handover.stdout, handover.stderr)
    return report


def _write(report: Report, options: Options, handover: Handover) -> None:
    try:
        for number, text in enumerate(output.render(report, options, handover.stdout)):
            if len(text) > _LARGE_RESULT and stat.S_ISREG(os.fstat(handover.stdout).st_mode):
                disk_reserve.require(handover.stdout, len(text))
            if not number:
                os.write(handover.progress, ANSWERING)
            console.OUT.write(text)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write the result: {error.strerror}") from None
