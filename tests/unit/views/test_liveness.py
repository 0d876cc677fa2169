"""What is said of a daemon that went, or whose write was cut short."""

from gdbext.linux import liveness
from gdbext.linux.blocking_calls import CutShort
from gdbext.linux.liveness import ENDED, REPLACED, Liveness
from gdbext.report import Report
from gdbext.views import liveness as view


def shown(*looks, is_explained=False):
    report = Report("triage", {"program": "slurmctld"})
    report.say("All is well.", "clean")
    for look in looks:
        view.show(look, report, is_explained)
    return [block.text for block in report.blocks], [finding.code for finding in report.problems.findings]


def test_a_daemon_that_runs_on_adds_nothing():
    assert shown(Liveness(7, "", [])) == (["All is well."], [])


def test_its_end_comes_first_and_once():
    lines, codes = shown(Liveness(7, ENDED, [CutShort(8, 3, 10, 20)]), Liveness(7, ENDED, []))
    assert lines == ["slurmctld (pid 7) has ended since this command began."]
    assert codes == ["daemon-gone", "write-cut-short"]


def test_a_command_that_saw_it_go_gives_its_own_finding():
    (line,), codes = shown(Liveness(7, REPLACED, []), is_explained=True)
    assert "another program" in line and not codes


def test_a_write_that_was_cut_short_is_given_once():
    cut = CutShort(8, 3, 10, 20)
    liveness.check(None)
    liveness.note_cut_short([cut, cut])
    assert (liveness.check(None).cut_short, liveness.check(None).cut_short) == ([cut], [])
