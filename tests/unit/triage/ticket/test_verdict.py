import pytest

from gdbext.base.problems import NOTE, WARNING, Problems
from gdbext.triage.ticket import verdict


def problems(*findings, gap=None):
    made = Problems()
    for finding in findings:
        made.find(*finding)
    if gap:
        made.gap(gap, "unread")
    return made


@pytest.mark.parametrize(
    "shown, found, expected",
    [
        ("", problems(("stripped", NOTE, "no debug info")), "clean"),
        ("", problems(gap="one-look"), "incomplete"),
        ("", problems(("leak", WARNING, "lost"), gap="one-look"), "findings"),
        ("has_signal", problems(), "killed"),
        ("has_signal is_stuck", problems(), "stuck"),
        ("has_signal has_faulted", problems(), "crashed"),
        ("is_stuck is_gone", problems(), "gone"),
    ],
)
def test_the_gravest_evidence_decides(shown, found, expected):
    evidence = verdict.Evidence()
    vars(evidence).update(dict.fromkeys(shown.split(), True))
    assert verdict.decide(evidence, found) == expected


def test_what_two_sections_found_is_listed_once():
    checks = problems(("leak", WARNING, "5 jobs lost"), ("heap-corrupt", WARNING, "at 0x10"), gap="heap-busy")
    heap = problems(
        ("leak", WARNING, "9 kB lost"),
        ("heap-corrupt", WARNING, "at 0x10"),
        ("heap-corrupt", WARNING, "at 0x20"),
        gap="heap-busy",
    )
    merged = Problems()
    verdict.merge({"checks": checks, "heap": heap}, merged)
    assert [(each.message, each.details["section"]) for each in merged.findings] == [
        ("5 jobs lost", "checks"),
        ("at 0x10", "checks"),
        ("at 0x20", "heap"),
    ]
    assert [gap.code for gap in merged.gaps] == ["heap-busy"]
