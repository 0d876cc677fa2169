"""A report as JSON: complete, and never cut."""

import json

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
    return json.dumps(record(report), check_circular=False) + "\n"
