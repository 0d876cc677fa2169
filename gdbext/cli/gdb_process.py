"""Running gdb on one request, with its own chatter kept from the user."""

import importlib.util
import json
import os
import shutil
import subprocess
import tempfile
from typing import Dict, List, Optional

import gdbext
from gdbext import console
from gdbext.cli.opening import Opened
from gdbext.commands.declaration import Options
from gdbext.commands.launched import REQUEST_VARIABLE, Request
from gdbext.errors import UsageError
from gdbext.render import optional

LOADER = os.path.join(os.path.dirname(os.path.abspath(gdbext.__file__)), "init.py")
_SETTINGS = (
    "set confirm off",
    # Scripts named by the target's files are not ours to run.
    "set auto-load gdb-scripts off",
    "set auto-load python-scripts off",
    "set print thread-events off",
    # gdb would otherwise unwind and print the first frame's arguments for nobody to read.
    "set print frame-arguments none",
)


def find_gdb(chosen: Optional[str]) -> str:
    name = chosen or os.environ.get("GDBEXT_GDB") or "gdb"
    path = shutil.which(name)
    if path is None:
        raise UsageError(f"cannot find {name}", "Install the gdb package (8.2 or newer), or give --gdb PATH.")
    return path


def run(arguments: List[str], options: Options, target: Opened, stdout: int = 1) -> int:
    """Run the command that `arguments` spell, with its result written to `stdout`; return its exit code."""
    command_line = _command_line(options, target)
    exit_code_read, exit_code_write = os.pipe()
    inherited = (os.dup(stdout), os.dup(2), exit_code_write)
    request = Request(arguments, target.core, target.description, *inherited)
    with tempfile.TemporaryFile() as log, open(exit_code_read, "rb") as exit_code:
        try:
            process = subprocess.Popen(
                command_line,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=inherited,
                env=_environment(request, options),
            )
        except OSError as error:
            raise UsageError(f"cannot run {command_line[0]}: {error.strerror}") from None
        finally:
            for descriptor in inherited:
                os.close(descriptor)
        try:
            process.wait()
        except BaseException:
            # On SIGTERM gdb detaches. From a core there is nothing to detach.
            process.kill() if target.core else process.terminate()
            process.wait()
            raise
        answer = exit_code.read(1)
        log.seek(0)
        chatter = log.read().decode("utf-8", "backslashreplace")
    if os.environ.get("GDBEXT_DEBUG") == "gdb":
        console.ERR.write(chatter)
    if not answer:
        raise _explain(chatter, process.returncode)
    return answer[0]


def _command_line(options: Options, target: Opened) -> List[str]:
    settings = list(_SETTINGS)
    if options.debuginfod:
        settings.append("set debuginfod enabled on")
    if target.sysroot:
        if "\n" in target.sysroot:
            raise UsageError("gdb cannot take a sysroot with a line break in its name")
        settings.append(f"set sysroot {os.path.abspath(target.sysroot)}")
    line = [find_gdb(options.gdb), "-nx", "-batch"]
    for setting in settings:
        line += ["-iex", setting]
    if target.program:
        line.append(f"--se={os.path.abspath(target.program)}")
    line.append(f"--core={target.core}" if target.core else f"--pid={target.pid}")
    return [
        *line,
        "-x",
        LOADER,
        "-ex",
        "python __import__('importlib').import_module('gdbext.commands.launched').serve()",
    ]


def _environment(request: Request, options: Options) -> Dict[str, str]:
    # These are meant for the user's Python, and would break gdb's.
    environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONHOME", "PYTHONPATH")}
    if not options.debuginfod:
        environment.pop("DEBUGINFOD_URLS", None)
    environment[REQUEST_VARIABLE] = json.dumps(request)
    environment[optional.FOLDERS_VARIABLE] = os.pathsep.join(filter(None, map(_folder_of, optional.PACKAGES)))
    return environment


def _folder_of(package: str) -> Optional[str]:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        return None
    folder = os.path.dirname(spec.origin)
    return os.path.dirname(folder) if spec.submodule_search_locations else folder


def _explain(chatter: str, returncode: int) -> UsageError:
    lines = [
        line for line in chatter.splitlines() if line.strip() and not line.startswith(("warning:", "BFD:"))
    ]
    if "Operation not permitted" in chatter:
        return UsageError(
            "gdb is not allowed to trace the process", "`gdbext doctor -p PID` says what to change."
        )
    if "is not supported in this copy of GDB" in chatter:
        return UsageError(
            "this gdb was built without Python", "Install the full gdb package, or give --gdb PATH."
        )
    said = lines[-1].rstrip(".") if lines else "it gave no reason"
    if returncode < 0:
        return UsageError(
            f"gdb died of signal {-returncode}: {said}",
            "The core may be damaged; try a newer gdb with --gdb.",
        )
    return UsageError(
        f"gdb could not open the target: {said}",
        "`gdbext doctor` checks gdb; GDBEXT_DEBUG=gdb shows all it said.",
    )
