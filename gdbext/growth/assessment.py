"""What the samples of a watch show so far."""

from typing import NamedTuple, Optional

from gdbext.base import units
from gdbext.base.problems import NOTE, Problems
from gdbext.growth import findings, forecast, trend
from gdbext.growth.census import Room
from gdbext.growth.classify import Growth
from gdbext.growth.forecast import Outlook
from gdbext.growth.history import History


class Assessment(NamedTuple):
    samples: int
    room: Optional[Room]
    growth: Optional[Growth]  # from the second sample on
    outlook: Optional[Outlook]  # once there are enough for a trend


def assess(history: History, problems: Problems) -> Assessment:
    censuses, growth, outlook = history.censuses, None, None
    if len(censuses) > 1:
        seconds = censuses[-1].taken_at - censuses[0].taken_at
        growth = Growth(censuses, seconds if seconds > 0 else None)
        is_alarming = findings.record_growth(growth, problems)
        if len(censuses) >= trend.FEWEST_SAMPLES:
            outlook = forecast.outlook(growth, is_alarming, problems)
    _record_caveats(history, problems)
    return Assessment(history.samples, history.latest.room if history.latest else None, growth, outlook)


def _record_caveats(history: History, problems: Problems) -> None:
    if history.latest:
        # One look that caught malloc halfway does not spoil a trend.
        findings.record_flaws(history.latest, problems, skipped=["heap-busy"])
    if history.samples < trend.FEWEST_SAMPLES:
        problems.gap(
            "too-few-samples",
            f"a trend takes {trend.FEWEST_SAMPLES} samples, and this run of the daemon has {history.samples}",
            "Watch for longer. With -o FILE, the next watch goes on from this one.",
        )
    if history.earlier_samples:
        message = (
            f"left out {units.plural(history.earlier_samples, 'sample')} from before the daemon last restarted, "
            "or got its debug info"
        )
        problems.find("earlier-run", NOTE, message, samples=history.earlier_samples)
    if history.damaged_lines:
        message = f"skipped {units.plural(history.damaged_lines, 'damaged line')} of the file"
        problems.find("damaged-samples", NOTE, message, lines=history.damaged_lines)
