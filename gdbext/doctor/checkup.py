"""The list of checks, as it is filled in."""

from gdbext.base.problems import ERROR, NOTE, WARNING
from gdbext.report import Column, Report

_COLUMNS = (Column("check", "CHECK"), Column("result", "RESULT"), Column("detail", "FOUND"))


class Checkup:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.rows = report.table("checks", _COLUMNS)

    def passed(self, check: str, detail: str) -> None:
        self.rows.append({"check": check, "result": "ok", "detail": detail})

    def error(self, check: str, code: str, detail: str, advice: str, fix: str = "") -> None:
        """gdbext cannot work."""
        self._failed(check, code, ERROR, detail, advice, fix)

    def warning(self, check: str, code: str, detail: str, advice: str, fix: str = "") -> None:
        """Some commands cannot work, or will be slow."""
        self._failed(check, code, WARNING, detail, advice, fix)

    def note(self, check: str, code: str, detail: str, advice: str, fix: str = "") -> None:
        self._failed(check, code, NOTE, detail, advice, fix)

    def _failed(self, check: str, code: str, severity: str, detail: str, advice: str, fix: str) -> None:
        self.rows.append({"check": check, "result": severity, "detail": detail})
        self.report.find(code, severity, detail, advice, fix=fix or None)
