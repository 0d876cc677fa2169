"""Taking a census in a gdbext of its own, since one gdb holds one target."""

import json
import os
import subprocess
import sys
from typing import List, Sequence, Set

from gdbext.base import console, locations
from gdbext.base.errors import Incomplete, UsageError
from gdbext.base.problems import Gap
from gdbext.base.serialise import from_plain
from gdbext.growth.census import Census

COMMAND = "_census"
_ARGUMENTS_VARIABLE = "GDBEXT_ARGUMENTS"
# The arguments travel in the environment, as bytes, so that neither gdb nor a locale can change them.
_LAUNCH = (
    "import json, os; from gdbext.cli.main import main; from gdbext.linux import syscalls; "
    f"syscalls.die_with_parent(); words = json.loads(os.environ.pop('{_ARGUMENTS_VARIABLE}')); "
    "os._exit(main([os.fsdecode(bytes.fromhex(word)) for word in words]))"
)
_PREFIX = "gdbext: "
_ALREADY_TOLD: Set[str] = set()


def this_python() -> List[str]:
    find_us = "import sys; sys.path.insert(0, sys.argv[1]); import gdbext; del sys.path[0]; "
    return [sys.executable, "-I", "-c", find_us + _LAUNCH, os.path.dirname(locations.PACKAGE)]


def this_gdb() -> List[str]:
    """Inside gdb, the one Python that is sure to exist is gdb's own."""
    return [
        os.readlink("/proc/self/exe"),
        "-nx",
        "-batch",
        "-x",
        locations.LOADER,
        "-ex",
        f"python {_LAUNCH}",
    ]


class CensusTaker:
    """Starts at once, and ends with its `with` block. `arguments` name the target, as for the launcher."""

    def __init__(self, interpreter: Sequence[str], arguments: Sequence[str]) -> None:
        words = [os.fsencode(word).hex() for word in (COMMAND, "--json", *arguments)]
        try:
            self._process = subprocess.Popen(
                interpreter,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, _ARGUMENTS_VARIABLE: json.dumps(words)},
                start_new_session=True,  # a Ctrl-C is for us to act on
            )
        except OSError as error:
            raise UsageError(f"cannot run {interpreter[0]}: {error.strerror}") from None

    def __enter__(self) -> "CensusTaker":
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()  # what it started dies with it, and a pause ends

    def result(self) -> Census:
        output, errors = self._process.communicate()
        lines = errors.decode("utf-8", "backslashreplace").splitlines()
        told = [line[len(_PREFIX) :] for line in lines if line.startswith(_PREFIX)]
        try:
            record = json.loads(output.decode("utf-8"))
        except ValueError:
            ending = f"the analysis ended with status {self._process.returncode}"
            raise UsageError((told or lines or [ending])[-1]) from None
        for message in told:
            if message not in _ALREADY_TOLD:
                _ALREADY_TOLD.add(message)
                console.tell(message)
        if not record["summary"]:
            cause = record["unchecked"][-1]
            failure = Incomplete(cause["message"], cause["advice"])
            failure.code = cause["code"]
            raise failure
        census = from_plain(Census, record["summary"])
        return census._replace(unchecked=[*(Gap(**gap) for gap in record["unchecked"]), *census.unchecked])
