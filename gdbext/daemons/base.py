"""The interface that every daemon's folder implements."""

import abc
from typing import Dict, Optional

from gdbext.daemons.insight import Insight
from gdbext.heap.knowledge import Knowledge
from gdbext.report import Report
from gdbext.target.target import Target


class Daemon(abc.ABC):
    name: str  # as administrators call it

    def __init__(self, target: Target) -> None:
        self.target = target

    @classmethod
    @abc.abstractmethod
    def recognises(cls, target: Target) -> bool:
        """Quick, and true for a stripped build too."""

    @abc.abstractmethod
    def check(self, report: Report) -> None:
        """Add what the daemon's own `-check` command reports."""

    def version(self) -> Optional[str]:
        return None

    def load(self) -> Dict[str, int]:
        """Counts of the work it holds, `jobs` first, so that load is not mistaken for a leak."""
        return {}

    def heap_knowledge(self) -> Knowledge:
        return Knowledge()

    def insight(self) -> Insight:
        return Insight()
