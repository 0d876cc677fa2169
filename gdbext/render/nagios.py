"""The output and the exit codes of a Nagios plugin."""

import re
import textwrap
from typing import Iterator, List

from gdbext.base.console import printable
from gdbext.base.problems import ERROR, NOTE
from gdbext.render import json_record, metrics
from gdbext.report import Line, Report

OK, WARNING, CRITICAL, UNKNOWN = range(4)
_STATES = ("OK", "WARNING", "CRITICAL", "UNKNOWN")
# NRPE 2 passes on 1,024 bytes, and Nagios 3 reads 8,192.
_LONGEST_STATUS, _LONGEST_DETAIL, _MOST_BYTES = 300, 1000, 8000
_UNITS = {"bytes": "B", "seconds": "s"}
_IN_THE_STATUS = ("status", "verdict", "findings_by_code")


def exit_code(report: Report) -> int:
    if report.status == "findings":
        return CRITICAL if any(each.severity == ERROR for each in report.problems.findings) else WARNING
    return OK if report.status == "clean" else UNKNOWN


def refusal(message: str) -> str:
    return f"GDBEXT UNKNOWN - {_plain(message, _LONGEST_DETAIL)}\n"


def render(report: Report) -> str:
    status = f"GDBEXT {_STATES[exit_code(report)]} - {_plain(_sentence(report), _LONGEST_STATUS)}"
    text = f"{status} | {' '.join(_performance(report))}\n"
    details = list(_details(report))
    for number, line in enumerate(details):
        if len(text) + len(line) > _MOST_BYTES:
            return f"{text}... and {len(details) - number:,} more lines; --json has them all\n"
        text += f"{line}\n"
    return text


def _plain(text: str, longest: int) -> str:
    """A bar would start performance data, and some front ends take what is in angle brackets for HTML."""
    text = printable(text).encode("ascii", "backslashreplace").decode()
    text = re.sub("[|<]", lambda match: f"\\x{ord(match.group()):x}", text)
    return text if len(text) <= longest else textwrap.shorten(text, longest, placeholder=" ...")


def _sentence(report: Report) -> str:
    """An alert may show nothing else, so it gives the cause."""
    first = next((block.text for block in report.blocks if isinstance(block, Line) and block.text), "")
    troubles = [alike[0].message for alike in report.findings_by_kind() if alike[0].severity != NOTE]
    cause = next(iter(troubles or [gap.message for gap in report.problems.gaps]), "")
    program = report.target.get("program")
    if not cause or report.command == "fleet":
        return first or f"{program or report.command}: nothing found"
    if "verdict" in report.summary:
        return f"{first.rstrip('.')}: {cause}"
    return f"{program}: {cause}" if program else cause


def _performance(report: Report) -> List[str]:
    data = []
    for metric in metrics.of(json_record.record(report)):
        if metric.name not in _IN_THE_STATUS and not metric.name.startswith("max_"):
            stem, _, last = metric.name.rpartition("_")
            label = "_".join([stem if last in _UNITS else metric.name, *metric.labels.values()])
            value = f"{metric.value:f}" if isinstance(metric.value, float) else metric.value
            limit = f";{metric.limit}" if metric.limit else ""
            data.append(f"{re.sub('[^a-z0-9]', '_', label)}={value}{_UNITS.get(last, '')};;;0{limit}")
    return data


def _details(report: Report) -> Iterator[str]:
    findings = [
        (each.severity, each[2:4], each.code) for alike in report.findings_by_kind() for each in alike
    ]
    gaps = [("incomplete", gap[1:], gap.code) for gap in report.problems.gaps]
    advised = {""}
    for label, (message, advice), code in (*findings, *gaps):
        yield f"{label}: {_plain(message, _LONGEST_DETAIL)} [{code}]"
        if advice not in advised:
            advised.add(advice)
            yield f"  {_plain(advice, _LONGEST_DETAIL)}"
