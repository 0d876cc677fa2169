"""The checks that need no daemon, and their view."""

from types import SimpleNamespace

import pytest

from gdbext.doctor import check, cores, ptrace
from gdbext.doctor.ptrace import Rights
from gdbext.report import Report
from gdbext.views import doctor
from tests.unit.doctor.hosts import judged

YAMA, PATTERN = "proc/sys/kernel/yama/ptrace_scope", "proc/sys/kernel/core_pattern"


@pytest.mark.parametrize(
    ("files", "rights", "codes"),
    [
        ({YAMA: "1"}, Rights(True, True, True, True), []),
        ({YAMA: "0"}, Rights(False, False, True, True), []),
        ({YAMA: "1"}, Rights(False, False, True, False), ["ptrace-yama"]),
        ({YAMA: "2"}, Rights(False, False, False, False), ["ptrace-yama"]),
        ({YAMA: "3"}, Rights(True, True, False, False), ["ptrace-yama"]),
        ({YAMA: "1"}, Rights(False, False, True, False, owns_daemon=False), ["ptrace-not-root"]),
        ({".dockerenv": ""}, Rights(True, False, False, False), ["ptrace-container"]),
        ({}, Rights(True, False, True, False), ["ptrace-container"]),
        ({}, Rights(True, True, False, True), ["ptrace-blocked"]),
        (
            {"sys/fs/selinux/booleans/deny_ptrace": "1 1"},
            Rights(True, True, False, False),
            ["ptrace-selinux"],
        ),
    ],
)
def test_the_cause_of_a_refusal_to_trace(tmp_path, files, rights, codes):
    found = judged(tmp_path, files, lambda host: [ptrace.judge(host, rights, 4242)])
    assert list(found) == codes
    assert all(finding.fix for finding in found.values())


@pytest.mark.parametrize(("pattern", "codes"), [("core", []), ("/dev/null", ["cores-discarded"])])
def test_cores_that_are_thrown_away(tmp_path, pattern, codes):
    assert list(judged(tmp_path, {PATTERN: pattern}, lambda host: cores.check(host, None))) == codes


def examination_with(checks):
    return SimpleNamespace(pid=7, process_name="slurmctld", daemon=None, is_complete=True, checks=checks)


@pytest.mark.parametrize(("outcome", "verdict"), [(check.note, "Ready."), (check.warning, "1 thing to fix.")])
def test_a_note_is_nothing_to_fix(outcome, verdict):
    report = Report("doctor")
    doctor.show(examination_with(lambda: [outcome("cores", "core-limit", "cut", "Raise it.")]), report)
    assert report.blocks[-1].text == verdict


def test_the_checks_before_a_failure_are_shown():
    def checks():
        yield check.passed("gdb", "13.1")
        raise OSError

    report = Report("doctor")
    with pytest.raises(OSError):
        doctor.show(examination_with(checks), report)
    assert report.tables["checks"].rows == [{"check": "gdb", "result": "ok", "detail": "13.1"}]
