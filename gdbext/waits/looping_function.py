"""Which function of a spinning thread is the one that loops."""

from typing import Iterable, Tuple

from gdbext.stacks.frames import OWN, Place
from gdbext.target.debugger import Debugger
from gdbext.waits.survey import Loop, ThreadView


def locate(
    debugger: Debugger, view: ThreadView, lowest: int, visited: Iterable[int]
) -> Tuple[Place, Place, str]:
    """The frame that loops, the daemon's own frame at or above it, and both in words.

    No frame below `lowest` lasts. `visited` are addresses of code that the loop is known to run.
    """
    loop = next((loop for loop in view.loops if loop.level >= lowest), None)
    level = _lasting_level(debugger, view, loop, visited) if loop else lowest
    place = view.places[level] if view.places else view.own_place
    own = next((each for each in view.places[level:] if each.role == OWN), place)
    return place, own, str(place) if own is place else f"{place.function}, called from {own}"


def _lasting_level(debugger: Debugger, view: ThreadView, loop: Loop, visited: Iterable[int]) -> int:
    """One frame may be many inlined functions. This is the innermost that the thread never left."""
    scopes = [
        {variable.function for variable in debugger.register_variables(address)}
        for address in visited
        if address in loop.function.starting_at
    ]
    lasting = set.intersection(*scopes) if scopes else set()
    return next((n for n in loop.inlined if view.places[n].function.partition("(")[0] in lasting), loop.level)
