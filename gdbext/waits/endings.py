"""Signs that a daemon has begun to shut down or to reconfigure, in any program."""

import contextlib
import re
from typing import Optional

from gdbext.base.errors import Incomplete
from gdbext.stacks.frames import RUNTIME, Stack
from gdbext.target.target import Target
from gdbext.waits import calls
from gdbext.waits.thread_code import ThreadCode
from gdbext.waits.threads import Flag, SurveyedThread

_EXITING = re.compile(r"(__GI_)?exit$|__run_exit_handlers$")
_ENDING_FUNCTION = re.compile(
    r"(?<![a-z])(shutdown|shut_down|teardown|fini|stop|reconfig(ure)?|reload)(?![a-z])"
)
# With the underscores left out. A bare `reload` or `stop` with a prefix is as likely to be a setting.
_ENDING_FLAG = re.compile(
    r"(g|is|do|got|want|should|must|need)?(shutdown|stop|quit|terminate)(requested|requestpending|flag|pending|now)?"
    r"|(g|do|got|want|need)?(reload|reconfig(ure)?)(requested|pending)|(do|got|want|need)(reload|reconfig(ure)?)"
    r"|(g|is|ngx)?(shuttingdown|stopping|exiting|terminating|reloading|reconfiguring)|got(sig)?term"
)


def is_exiting(stack: Stack) -> bool:
    return any(place.role == RUNTIME and _EXITING.match(place.function) for place in stack.places)


def duty(thread: SurveyedThread, stack: Stack) -> str:
    if thread.is_exiting:
        return "exiting"
    if thread.wait.kind == calls.JOIN:
        names = (place.function for place in stack.places if place.role != RUNTIME)
        is_named = any(_ENDING_FUNCTION.search(name) and "wait" not in name for name in names)
        if is_named or ThreadCode(stack).has_left_main_loop():
            return "shutting down or reconfiguring"
    return ""


def raised_flag(target: Target) -> Optional[Flag]:
    program = target.modules.executable
    for symbol in program.symbols if program else ():
        if symbol.kind == "object" and symbol.size in (1, 4, 8):
            name = symbol.name.partition(".")[0]
            with contextlib.suppress(Incomplete):
                is_flag = _ENDING_FLAG.fullmatch(name.lower().replace("_", ""))
                if is_flag and target.memory.integer(symbol.address, symbol.size) == 1:
                    return Flag(name, symbol.address, symbol.size)
    return None
