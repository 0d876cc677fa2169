"""A report as JSON: complete, and never cut."""

import json
from typing import Any, Iterator, Sequence

from gdbext.report import Report, Row

SCHEMA = 1
_BATCH = 1000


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
            for code, severity, message, advice, details in report.problems.findings
        ],
        "unchecked": [dict(gap._asdict()) for gap in report.problems.gaps],
    }


def render(report: Report) -> str:
    return "".join(pieces(report))


def pieces(report: Report) -> Iterator[str]:
    """One line, of which no more than a batch of rows is in memory at once."""
    for place, (key, value) in enumerate(record(report).items()):
        yield f'{", " if place else "{"}"{key}": '
        if key == "tables":
            yield "{"
            for number, (name, rows) in enumerate(value.items()):
                yield f'{", " if number else ""}"{name}": '
                yield from _batches(rows)
            yield "}"
        else:
            yield _encode(value)
    yield "}\n"


def _batches(rows: Sequence[Row]) -> Iterator[str]:
    yield "["
    for first in range(0, len(rows), _BATCH):
        yield (", " if first else "") + _encode(rows[first : first + _BATCH])[1:-1]
    yield "]"


def _encode(value: object) -> str:
    text = json.dumps(value, check_circular=False)
    return json.dumps(_as_unicode(value)) if "\\udc" in text else text


def _as_unicode(value: Any) -> Any:
    """Python keeps a path's bytes that the locale cannot decode as surrogates, which JSON readers reject."""
    if isinstance(value, dict):
        return {_as_unicode(key): _as_unicode(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_as_unicode(item) for item in value]
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    return value
