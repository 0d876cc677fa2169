"""Which function of a spinning thread is the one that loops."""

from typing import Iterable, NamedTuple, Optional

from gdbext.stacks.frames import OWN, Place
from gdbext.target.debugger import Debugger
from gdbext.waits import calls
from gdbext.waits.progress import Progress
from gdbext.waits.threads import Loop, SurveyedThread


class LoopingFunction(NamedTuple):
    place: Optional[Place]  # None if the loop began after the stop, so that the stack does not show it
    own: Place  # the daemon's own frame at or above it


def locate(debugger: Debugger, thread: SurveyedThread, progress: Optional[Progress]) -> LoopingFunction:
    if progress and thread.tid not in progress.visited:  # it naps, and was not sampled
        looping = next((thread.places[loop.level] for loop in thread.loops), thread.own_place)
        return LoopingFunction(looping, looping)
    # A wait with a time limit of 0 may well be in the loop.
    was_asleep = thread.wait.kind != calls.RUNNING and not thread.wait.sleep.is_timed
    if was_asleep and not (progress and thread.tid in progress.failures):
        return LoopingFunction(None, thread.own_place)
    endless = thread.endless_loop
    # No frame below this one lasts.
    lowest = max(progress.spinning[thread.tid] if progress else 0, endless.level if endless else 0)
    visited = {*(progress.visited[thread.tid] if progress else ()), *(endless.code if endless else ())}
    loop = next((loop for loop in thread.loops if loop.level >= lowest), None)
    level = _lasting_level(debugger, thread, loop, visited) if loop else lowest
    place = thread.places[level] if thread.places else thread.own_place
    return LoopingFunction(place, next((each for each in thread.places[level:] if each.role == OWN), place))


def _lasting_level(debugger: Debugger, thread: SurveyedThread, loop: Loop, visited: Iterable[int]) -> int:
    """One frame may be many inlined functions. This is the innermost that the thread never left."""
    scopes = [
        {variable.function for variable in debugger.register_variables(address)}
        for address in visited
        if address in loop.function.starting_at
    ]
    lasting = set.intersection(*scopes) if scopes else set()
    return next(
        (n for n in loop.inlined if thread.places[n].function.partition("(")[0] in lasting), loop.level
    )
