"""A report as JSON: complete, and never cut."""

import json
from typing import Any, List

from gdbext.render import json_rows
from gdbext.report import Report, Row

SCHEMA = 1


def record(report: Report) -> Row:
    return {
        "schema": SCHEMA,
        "command": report.command,
        "target": report.target,
        "status": report.status,
        "summary": report.summary,
        "tables": {name: table.rows for name, table in report.tables.items()},
        "findings": [
            {"code": code, "severity": severity, "message": message, "advice": advice, **details}
            for code, severity, message, advice, details in report.findings
        ],
        "unchecked": [dict(gap._asdict()) for gap in report.gaps],
    }


def render(report: Report) -> str:
    text = _line(record(report))
    return _line(_as_unicode(record(report))) if "\\udc" in text else text


def _line(whole: Row) -> str:
    pieces: List[str] = []
    for key, value in whole.items():
        pieces += [", " if pieces else "{", json.dumps(key), ": "]
        if key == "tables":
            tables = (f"{json.dumps(name)}: {json_rows.encode(rows)}" for name, rows in value.items())
            pieces += ["{", ", ".join(tables), "}"]
        else:
            pieces.append(json.dumps(value))
    return "".join([*pieces, "}\n"])


def _as_unicode(value: Any) -> Any:
    """Python keeps a path's bytes that the locale cannot decode as surrogates, which JSON readers reject."""
    if isinstance(value, dict):
        return {_as_unicode(key): _as_unicode(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_as_unicode(item) for item in value]
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    return value
