"""The script that `nested` starts: a launcher that takes a Request instead of a command line."""

import os
import signal
import sys

VARIABLE = "GDBEXT_REQUEST"  # the descriptor for notices, then the fields of the Request


def _main() -> int:
    if (
        "gdbext" not in sys.modules
    ):  # our parent folder may hold another Python's packages, so it does not stay
        sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
        import gdbext  # noqa: F401

        del sys.path[0]
    from gdbext.linux import oom_score, syscalls

    syscalls.die_with_parent()
    # Before the imports, which alone may take more memory than is left.
    with oom_score.first_victim():
        return _launch()


def _launch() -> int:
    from gdbext.base import console
    from gdbext.base.errors import UsageError
    from gdbext.runner import protocol, request, run_gdb, supervise

    notices, *fields = request.decode(os.environ.pop(VARIABLE))
    console.OUT.redirect(1)
    console.ERR.redirect(notices)
    supervise.exit_on_signals()
    try:
        return run_gdb.run(request.Request(*fields))
    except UsageError as error:
        protocol.send_error(error)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    os._exit(_main())
