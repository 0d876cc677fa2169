"""The interface that every daemon's folder implements."""

import abc
from typing import TYPE_CHECKING, Dict, List, Optional, Sequence, Tuple

from gdbext.base.errors import GdbextError, UsageError
from gdbext.base.lazy import lazy
from gdbext.base.problems import Problems
from gdbext.cdata.records import Record
from gdbext.daemons.function_calls import Pointer
from gdbext.daemons.insight import Insight
from gdbext.heap.naming.hints import HeapHints
from gdbext.target.target import Target

if TYPE_CHECKING:
    from gdbext.heap.analysis import Heap


def wrong_daemon(found: str, wanted: str, advice: str = "") -> UsageError:
    return UsageError(
        f"this is {found}, not {wanted}",
        advice or "`triage`, `heap-summary` and `leak-scan` work on any program.",
    )


class LeakWalk(abc.ABC):
    """A daemon's own count of the blocks that none of its records owns. It reads nothing until asked."""

    @abc.abstractmethod
    def samples(self) -> List[int]:
        """The addresses of a few blocks that it proves lost."""


class Daemon(abc.ABC):
    name: str  # as administrators call it
    printers: Dict[str, Sequence[str]] = {}  # by each printer's name, the types whose pointers it describes
    functions: Dict[
        str, str
    ] = {}  # for gdb's expressions, each with its help; its first line shows the arguments

    def __init__(self, target: Target) -> None:
        self.target = target

    @classmethod
    @abc.abstractmethod
    def recognises(cls, target: Target) -> bool:
        """Quick, and true for a stripped build too."""

    def supply_types(self) -> None:
        """Once, before anything else is asked: give a stripped target the types of a layout profile."""
        return

    def refusal(self, wanted: str) -> GdbextError:
        """Of a command that is for another daemon."""
        return wrong_daemon(self.name, wanted)

    def version(self) -> Optional[str]:
        return None

    def serves(self) -> Optional[str]:
        """For a daemon that lives for one piece of work, that work, as in `step 12.0`."""
        return None

    def load(self) -> Dict[str, int]:
        """Counts of the work it holds, `jobs` first, so that load is not mistaken for a leak."""
        return {}

    def attributes(self, problems: Problems) -> Optional[Dict[str, Tuple[int, int]]]:
        """By name, the blocks and bytes of attributes, where the paths of their owners cannot name them."""
        return None

    def never_shrinking(self) -> Dict[str, bool]:
        """The globals that keep what they have grown to when the load has gone, and whether each is still ordinary."""
        return {}

    def describe_pointer(self, printer: str, address: int) -> str:
        """One short line for gdb's `print`, from one of `printers`."""
        raise NotImplementedError

    def describe_number(self, address: int, size: int) -> Optional[str]:
        """The same for an integer that lies there, if it is a state of one of the daemon's records."""
        return None

    def call(self, function: str, arguments: Sequence[str]) -> Pointer:
        """One of `functions`."""
        raise NotImplementedError

    def names(self, kind: str) -> List[str]:
        """Of its nodes or partitions, for Tab."""
        return []

    def evaluate(self, expression: str) -> Record:
        """The user's C expression."""
        return self.target.evaluate(expression)

    def leak_walk(self, what: str, count: Optional[int], problems: Problems) -> Optional[LeakWalk]:
        """If the daemon has a better method for `what` than the general one."""
        return None

    def explain_leaks(self, problems: Problems) -> None:
        """The heap has lost blocks: add a note if the daemon's own records tell why."""
        return

    def heap_hints(self) -> HeapHints:
        return HeapHints()

    @lazy
    def heap(self) -> "Heap":
        """Raises Incomplete if there is no glibc heap."""
        from gdbext.heap.analysis import Heap

        return Heap(self.target, self.heap_hints())

    def insight(self) -> Insight:
        return Insight()
