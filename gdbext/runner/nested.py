"""Running a command under a launcher of its own, since one gdb holds one target."""

import contextlib
import json
import os
import subprocess
import sys
from typing import Any, Dict, List, NamedTuple, Sequence, Set

from gdbext.base import console, locations
from gdbext.base.errors import Incomplete, UsageError
from gdbext.base.problems import Gap
from gdbext.runner import nested_launcher, run_gdb
from gdbext.runner.request import Request, encode

_ALREADY_TOLD: Set[str] = set()


class Record(NamedTuple):
    summary: Dict[str, Any]
    unchecked: List[Gap]


def this_python() -> List[str]:
    return [sys.executable, "-I", nested_launcher.__file__]


def this_gdb() -> List[str]:
    """Inside gdb, the one Python that is sure to exist is gdb's own."""
    gdb = os.readlink("/proc/self/exe")
    return [gdb, "-nx", "-batch", "-x", locations.LOADER, "-x", nested_launcher.__file__]


class NestedRun:
    """Starts at once, and ends with its `with` block."""

    def __init__(self, interpreter: Sequence[str], request: Request) -> None:
        request = request._replace(arguments=[*request.arguments, "--json"], json=True, is_nested=True)
        self._notices = run_gdb.log_file()  # apart from the interpreter's own chatter
        descriptor = run_gdb.duplicate(self._notices.fileno())
        try:
            self._process = subprocess.Popen(
                interpreter,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[descriptor],
                env={**os.environ, nested_launcher.VARIABLE: encode([descriptor, *request])},
                start_new_session=True,  # a Ctrl-C is for us to act on
            )
        except OSError as error:
            self._notices.close()
            raise UsageError(f"cannot run {interpreter[0]}: {error.strerror}") from None
        finally:
            os.close(descriptor)

    def __enter__(self) -> "NestedRun":
        return self

    def __exit__(self, *_: object) -> None:
        with self._notices, self._process:
            self._process.kill()  # what it started dies with it, and a pause ends

    def result(self) -> Record:
        answer = self.whole_record()
        return Record(answer["summary"], [Gap(**gap) for gap in answer["unchecked"]])

    def whole_record(self) -> Dict[str, Any]:
        """Raises the command's UsageError, or Incomplete if it ended before it had a summary."""
        output, chatter = map(_lines, self._process.communicate())
        self._notices.seek(0)
        notices = _lines(self._notices.read())
        answer = _first_json(output)
        if not answer:
            ending = f"the analysis ended with status {self._process.returncode}"
            raise UsageError([ending, *notices, *chatter][-1])
        if "error" in answer:
            raise UsageError(**answer["error"])
        for notice in notices:
            if notice not in _ALREADY_TOLD:
                _ALREADY_TOLD.add(notice)
                console.ERR.write(f"{notice}\n")
        if not answer["summary"]:
            cause = Gap(**answer["unchecked"][-1])
            failure = Incomplete(cause.message, cause.advice)
            failure.code = cause.code
            raise failure
        return dict(answer)


def _lines(data: bytes) -> List[str]:
    return data.decode("utf-8", "backslashreplace").splitlines()


def _first_json(lines: Sequence[str]) -> Any:
    for line in lines:
        with contextlib.suppress(ValueError):
            return json.loads(line)
    return None
