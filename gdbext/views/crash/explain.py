"""From a fatal signal to a report: the general analysis first, then the daemon's known bugs."""

import contextlib
import itertools
import os
import re
import textwrap
from typing import List, Optional

from gdbext.base.errors import Incomplete
from gdbext.base.problems import ERROR, NOTE
from gdbext.daemons.registry import heap_of, insight_of, stacks_of
from gdbext.dataflow.backward_slice import Tracer
from gdbext.dataflow.names_by_frame import Trail
from gdbext.report import Column, FindingsHere, Listing, Report, Row, Source
from gdbext.stacks.frames import RUNTIME, Stack, note_missing_symbols
from gdbext.target.target import Target
from gdbext.triage import involved
from gdbext.triage.crash import diagnosis, exhaustion, known_bugs
from gdbext.triage.crash.cause import Cause
from gdbext.triage.crash.fault import Fault
from gdbext.views.crash import words
from gdbext.views.stacks import frame_row, listing
from gdbext.waits import held_locks

_CONTEXT_LINES = 3
_EXITING = re.compile(r"(__GI_)?exit$|__run_exit_handlers$")
_INVOLVED_COLUMNS = (
    Column("kind", "WHAT"),
    Column("id", "ID"),
    *(Column(key, key.upper(), optional=True) for key in ("name", "user", "state")),
    Column("evidence", "SEEN AS"),
    Column("inferred", "INFERRED", "flag", optional=True),
)
_HOW = {
    "variable": "local variable",
    "argument": "came in as this argument",
    "read": "read from here",
    "returned": "returned by this call",
    "constant": "a constant in the code",
    "computed": "computed so",
}


def report_no_crash(report: Report) -> None:
    report.summary["crashed"] = False
    report.say(
        "No crash: no thread is stopped by a fatal signal. If the daemon is stuck, try `hang-explain`."
    )


def report_crash(fault: Fault, report: Report) -> None:
    stack, target = fault.stack, fault.stack.target
    report.summary.update(crashed=True, signal=fault.signal_name, tid=stack.tid)
    report.blocks.append(FindingsHere())
    if not stack.frames:
        report.find("fatal-signal", ERROR, f"{target.program} died of {fault.signal_name}")
        raise Incomplete("gdb cannot read the registers of the thread", "The core may be damaged.")
    tracer = Tracer(stack)
    cause = diagnosis.cause_of(fault, tracer)
    level = stack.own_level(fault.level)
    trail = Trail(stack, cause.bad, level) if cause.bad else None
    records = involved.rows(stack, cause.bad)
    facts = _facts(fault, cause, trail, level)
    held = held_locks.describe(stack, insight_of(stack.target))
    report.summary.update(
        facts, involved={row["kind"]: row["id"] for row in reversed(records)}, locks_held=held
    )
    report.say(words.signal_line(fault, tracer))
    if held:
        report.say(f"It held {held_locks.in_words(held)}.")
    _show_source(report, stack, level)
    if trail:
        _show_trail(report, tracer, trail)
    report.table("involved", _INVOLVED_COLUMNS, "Involved").extend(records)
    # Before the fault itself, which is then only a symptom.
    exhaustion.report_on(target, report, cause.code == exhaustion.CODE)

    message = words.verdict(stack, cause, trail, level)
    if cause.code != "killed-by-signal":
        message += f", in {stack.located(level)}{_on_behalf_of(records)}"
    bugs = list(known_bugs.matching(stack, level, trail))
    is_explained = report.problems.findings or any(is_sure for _, is_sure in bugs)
    report.find(cause.code, ERROR, message, "" if is_explained else cause.advice, **facts)
    for bug, is_sure in bugs:
        known_bugs.report_match(report, bug, is_sure)
    if cause.code in ("heap-corrupt", "bad-free"):
        _name_heap_damage(report, target)
    _note_shutdown(report, stack)
    report.table("frames", ()).extend({"level": n, **frame_row(each)} for n, each in enumerate(stack.places))
    report.blocks.append(Listing(f"Stack of thread {stack.tid}", listing(stack.places, level), True))
    note_missing_symbols(
        report.problems,
        stack,
        level,
        "the source line, the name of the bad value and more of the records involved",
    )


def _on_behalf_of(records: List[Row]) -> str:
    # A partition that is merely in scope says less than any job or node.
    candidates = [row for row in records if row["kind"] != "rpc"]
    nearest = min(
        candidates,
        key=lambda row: row["kind"] == "partition" and row["evidence"] != involved.HOLDS_BAD_VALUE,
        default=None,
    )
    if nearest:
        return f", {'likely ' * nearest['inferred']}for {nearest['kind']} {nearest['id']}"
    return f", serving {records[0]['id']}" if records else ""


def _name_heap_damage(report: Report, target: Target) -> None:
    """The first damaged chunk and its neighbour, the likely overrun. The rest tends to follow from it."""
    problems = Report(report.command)
    with report.problems.attempt("finding the damage"):
        heap_of(target).note_problems(problems.problems)
    report.problems.findings += [each._replace(advice="") for each in problems.problems.findings[:1]]


def _note_shutdown(report: Report, crashed: Stack) -> None:
    for stack in stacks_of(crashed.target):
        if any(place.role == RUNTIME and _EXITING.match(place.function) for place in stack.places):
            report.find(
                "crashed-while-exiting",
                NOTE,
                f"the daemon was already exiting, in thread {stack.tid} from {stack.own_place}",
                "The crash may be only a race with the clean-up. The log should say why it was exiting.",
                tid=stack.tid,
            )
            return


def _facts(fault: Fault, cause: Cause, trail: Optional[Trail], level: int) -> Row:
    place, bad = fault.stack.places[level], cause.bad
    here, source = (trail.at_fault, trail.source) if trail else (None, None)
    return {
        "cause": cause.code,
        "function": place.function,
        "file": place.file or None,
        "line": place.line or None,
        "fault_address": None if fault.address is None else hex(fault.address),
        "expression": here.expression if here else None,
        "origin": source.expression if source else None,
        "value": hex(bad.value) if bad and bad.value is not None else None,
        "inferred": bool(bad and here and not bad.is_certain),
        **cause.details,
    }


def _show_source(report: Report, stack: Stack, level: int) -> None:
    source = stack.frames[level].source()
    if source is None or not os.path.isfile(source.path):
        return
    first = max(1, source.line - _CONTEXT_LINES)
    with contextlib.suppress(OSError), open(source.path, encoding="utf-8", errors="replace") as file:
        lines = [
            line.rstrip()[:200] for line in itertools.islice(file, first - 1, source.line + _CONTEXT_LINES)
        ]
        if len(lines) > source.line - first:
            report.summary["source"] = lines[source.line - first].strip()
            report.blocks.append(Source(source.path, first, _dedented(lines), source.line))


def _dedented(lines: List[str]) -> List[str]:
    return textwrap.dedent("\n".join(line.expandtabs() for line in lines)).split("\n")


def _show_trail(report: Report, tracer: Tracer, trail: Trail) -> None:
    stack, subscripts = tracer.stack, words.subscripts(tracer, trail)
    if subscripts:
        report.say(f"There, {' and '.join(subscripts)}.")
    columns = [
        Column("level", "FRAME", "id"),
        Column("function", "FUNCTION"),
        Column("expression", "EXPRESSION"),
    ]
    columns = [*columns, Column("explanation", "")] if len(trail.steps) > 1 else []
    report.table("trail", columns, "Where the bad value came from").extend(
        {
            "level": step.level,
            "function": stack.places[step.level].function,
            "expression": step.expression,
            "how": step.how,
            "explanation": _HOW[step.how],
        }
        for step in trail.steps
    )
