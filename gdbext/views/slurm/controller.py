"""What every report on the controller starts with."""

from typing import Counter, Optional

from gdbext.base import units
from gdbext.daemons.slurm.common.version import Version
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.report import Report


def show(controller: Controller, report: Report) -> None:
    show_version(controller.version, report)
    report.summary["provisional"] = bool(controller.writers())


def show_version(version: Optional[Version], report: Report) -> None:
    report.summary["version"] = str(version) if version else None


def say_heading(text: str, version: Optional[Version], report: Report, style: str = "heading") -> None:
    report.say(f"slurmctld {version or '(unknown release)'}: {text}", style)


def by_state(states: Counter[str], noun: str) -> str:
    """As in `3 jobs (2 running, 1 pending)`."""
    breakdown = ", ".join(f"{count:,} {name.lower()}" for name, count in states.most_common())
    return units.plural(sum(states.values()), noun) + (f" ({breakdown})" if states else "")
