"""The half of a launcher run that happens inside gdb."""

import json
import os
import traceback
from typing import List, NamedTuple, Optional

from gdbext import console
from gdbext.commands import catalogue, parsing, running
from gdbext.errors import UsageError
from gdbext.report import EXIT_CODES, EXIT_USAGE, Row

REQUEST_VARIABLE = "GDBEXT_REQUEST"
EXIT_INTERRUPTED, EXIT_CLOSED_PIPE = 130, 141


class Request(NamedTuple):
    """Travels as JSON in the environment, so that no path or argument is ever parsed by gdb."""

    arguments: List[str]  # the launcher's own, the command's name first
    core: Optional[str]
    target: Row  # overrides for the report's description of the target
    stdout: int  # inherited descriptors
    stderr: int
    exit_code: int  # a pipe; gdb's own exit code cannot tell a finding from a failure


def serve() -> None:
    from gdbext.target.gdbapi.session import SESSION

    request = Request(*json.loads(os.environ.pop(REQUEST_VARIABLE)))
    console.OUT.redirect(request.stdout)
    console.ERR.redirect(request.stderr)
    for descriptor in (request.stdout, request.stderr, request.exit_code):
        os.set_inheritable(descriptor, False)
    SESSION.core_path = request.core
    if not SESSION.is_open():
        return  # the launcher explains, from gdb's log
    try:
        command = catalogue.commands()[request.arguments[0]]
        options = parsing.parser_for(command, in_launcher=True).parse_args(request.arguments[1:])
        report = running.run_on_target(command, options, SESSION.target())
        report.target.update(request.target)
        console.OUT.write(running.render(report, options, request.stdout))
        exit_code = report.exit_code
    except UsageError as error:
        console.tell(str(error))
        exit_code = EXIT_USAGE
    except KeyboardInterrupt:
        exit_code = EXIT_INTERRUPTED
    except BrokenPipeError:
        exit_code = EXIT_CLOSED_PIPE
    except Exception:
        if not os.environ.get("GDBEXT_DEBUG"):
            raise
        console.ERR.write(traceback.format_exc())
        exit_code = EXIT_CODES["incomplete"]
    os.write(request.exit_code, bytes([exit_code]))
    if request.core:
        os._exit(0)  # there is nothing to detach from, and freeing gdb's tables takes time
