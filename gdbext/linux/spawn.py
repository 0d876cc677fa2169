"""Starting a daemon that will outlive us.

gdb's `run` would not do: it goes through a shell, shares our terminal, and kills what it started when it leaves.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import stat
import subprocess
import tempfile
from typing import Iterator, Mapping, NamedTuple, Optional, Sequence, Tuple

from gdbext.base.errors import UsageError
from gdbext.elf.reader import BadElf, Elf
from gdbext.linux import oom_score

_PTRACE_TRACEME, _PTRACE_DETACH = 0, 17


class Heritage(NamedTuple):
    """What the daemon would have had from the user's shell."""

    environment: Mapping[bytes, bytes]
    stdin: int
    stderr: int
    oom_score: str


class Spawned(NamedTuple):
    pid: int
    log: Optional[str]  # where its output goes, if not to our stderr


def find_program(name: str) -> str:
    # An administrator's PATH often lacks sbin under sudo or cron.
    path = shutil.which(name) or shutil.which(name, path="/usr/local/sbin:/usr/sbin")
    if path is None:
        raise UsageError(f"cannot find the program {name}", "Give its full path.")
    try:
        Elf.open(path)
    except BadElf as error:
        raise UsageError(error.message, "Name the daemon itself, not a script that starts it.") from None
    return os.path.abspath(path)


def spawn_stopped(command: Sequence[str], heritage: Heritage) -> Spawned:
    """In a session of its own, stopped at its first instruction, and traced by nobody."""
    program, ptrace = find_program(command[0]), ctypes.CDLL(None).ptrace

    def prepare() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        oom_score.set_to(heritage.oom_score)
        if ptrace(_PTRACE_TRACEME, 0, None, None):
            raise PermissionError

    with _output(os.path.basename(program), heritage.stderr) as (output, log):
        try:
            process = subprocess.Popen(
                command,
                executable=program,
                env=heritage.environment,
                stdin=subprocess.DEVNULL if os.isatty(heritage.stdin) else heritage.stdin,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=prepare,
            )
        except OSError as error:
            raise UsageError(f"cannot start {program}: {error.strerror}") from None
        except subprocess.SubprocessError:
            raise UsageError(f"not allowed to trace {program}", "`gdbext doctor` says why.") from None
    process.returncode = 0  # so that Python never waits for it behind gdb's back
    os.waitpid(process.pid, 0)
    ptrace(_PTRACE_DETACH, process.pid, None, ctypes.c_void_p(signal.SIGSTOP))
    os.waitpid(process.pid, os.WUNTRACED)
    return Spawned(process.pid, log)


@contextlib.contextmanager
def _output(name: str, stderr: int) -> Iterator[Tuple[int, Optional[str]]]:
    """Our stderr, unless it is a pipe: once its reader had left, a write would kill or block the daemon."""
    if not stat.S_ISFIFO(os.fstat(stderr).st_mode):
        yield stderr, None
        return
    try:
        descriptor, path = tempfile.mkstemp(".log", f"{name}-")
    except OSError as error:
        raise UsageError(
            f"cannot create a log for {name}: {error.strerror}", "Send stderr to a file, or set TMPDIR."
        ) from None
    try:
        yield descriptor, path
    finally:
        os.close(descriptor)
