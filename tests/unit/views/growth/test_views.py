"""leak-diff and leak-watch, on results built by hand."""

import pytest

from gdbext.base.problems import NOTE, WARNING, Finding
from gdbext.growth.assessment import Assessment
from gdbext.growth.census import Room
from gdbext.growth.classify import Growth
from gdbext.growth.diff import Diff
from gdbext.growth.forecast import Forecast, Outlook
from gdbext.report import Line, Report
from gdbext.views.growth import diff, watch
from tests.support.censuses import MB, made_up

GROWTH = Growth([made_up(0), made_up(1, leaked={"gres": MB})], 3600)


@pytest.mark.parametrize(("comparable", "tables"), [(True, ["owners", "types"]), (False, [])])
def test_the_totals_are_shown_even_if_the_groups_are_not(comparable, tables):
    report = Report("leak-diff")
    diff.show(Diff("/old", True, GROWTH, comparable), report)
    assert (report.summary["per_hour"]["leaked_bytes"], list(report.tables)) == (MB, [*tables, "resources"])


@pytest.mark.parametrize(("days", "is_said"), [(1, False), (30, True)])
def test_a_forecast_is_said_unless_it_is_a_finding(days, is_said):
    report, room = Report("leak-watch"), Room(MB, "host")
    watch.show(Assessment(4, room, GROWTH, Outlook(room, Forecast(days * 86400, MB, False))), report)
    assert report.summary["remaining_seconds"] == days * 86400
    assert any(isinstance(block, Line) and "will last" in block.text for block in report.blocks) == is_said


def test_each_warning_is_announced_once():
    announcer = watch.Announcer()
    first, second = (Finding("leak-growing", WARNING, name, "", {"name": name}) for name in "ab")
    assert list(announcer.new_lines([first, Finding("small-loss", NOTE, "", "", {})])) == ["warning: a"]
    assert list(announcer.new_lines([first, second])) == ["warning: b"]
