"""Damaged memory is a finding about the daemon, and the walk goes on with the next record."""

import contextlib
from typing import Any, Iterator

from gdbext.base.errors import Incomplete, NotCaptured, Unreadable
from gdbext.report import ERROR, Report

ADVICE = "The daemon's memory is damaged. Keep a core for the developers, then restart the daemon."


class Damaged(Incomplete):
    """A structure that cannot be as it is, such as a list that loops."""

    def __init__(self, code: str, address: int, message: str) -> None:
        super().__init__(message, ADVICE)
        self.code = code
        self.address = address


def record(report: Report, failure: Incomplete, what: str, **details: Any) -> None:
    """As a finding if the daemon is at fault, and otherwise as something that was not checked."""
    message = f"{what}: {failure.message}"
    if isinstance(failure, Damaged):
        code, address = failure.code, failure.address
    elif isinstance(failure, Unreadable) and not isinstance(failure, NotCaptured):
        code, address = "bad-pointer", failure.address
    else:
        report.gap(failure.code, message, failure.advice)
        return
    if not any(finding.message == message for finding in report.findings[-100:]):
        report.find(code, ERROR, message, ADVICE, address=hex(address), **details)


@contextlib.contextmanager
def surviving(report: Report, what: str, **details: Any) -> Iterator[None]:
    """Survive bad memory. Missing types pass through, as every other record would fail alike."""
    try:
        yield
    except (Damaged, Unreadable) as failure:
        record(report, failure, what, **details)


def was_found(report: Report) -> bool:
    """Whether some record could not be read, so that totals over the others prove nothing."""
    unread = (NotCaptured.code, Unreadable.code)
    return any(f.advice == ADVICE for f in report.findings) or any(gap.code in unread for gap in report.gaps)
