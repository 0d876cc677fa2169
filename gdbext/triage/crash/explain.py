"""From a fatal signal to a report: the general analysis first, then the daemon's known bugs."""

import contextlib
import itertools
import os
import re
import signal
from typing import Iterator, List, Optional, Tuple

from gdbext import daemons
from gdbext.daemons.insight import KnownBug
from gdbext.errors import Incomplete
from gdbext.report import ERROR, NOTE, Column, FindingsHere, Listing, Report, Row, Source
from gdbext.triage import locks_held
from gdbext.triage.code.function import signed
from gdbext.triage.code.origins import LOAD, Origin, Tracer
from gdbext.triage.code.trail import Trail
from gdbext.triage.crash import aborts, bad_memory, exhaustion, involved
from gdbext.triage.crash.cause import Cause
from gdbext.triage.crash.fault import Fault
from gdbext.triage.stacks import RUNTIME, Stack, insight_for, listing, note_missing_symbols

_CONTEXT_LINES = 3
_KNOWN_BUG_FRAMES = 3
_LIMITS = {
    signal.SIGXCPU: "it used up its CPU time limit (ulimit -t)",
    signal.SIGXFSZ: "a file, such as its log, reached the size limit (ulimit -f)",
    signal.SIGSYS: "a seccomp filter (SystemCallFilter=) forbade a system call",
}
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


def is_from_outside(fault: Fault) -> bool:
    """In a container the sender's pid is not the one that we know, but raise() leaves its mark on the stack."""
    names = [place.function for place in itertools.takewhile(lambda p: p.role == RUNTIME, fault.stack.places)]
    is_raised = any(re.search(r"(raise|abort|kill\w*)$", name) for name in names)
    return fault.sender not in (None, fault.stack.target.pid) and not is_raised


def report_crash(fault: Fault, report: Report) -> None:
    stack, target = fault.stack, fault.stack.target
    report.summary.update(crashed=True, signal=fault.signal_name, tid=stack.tid)
    report.blocks.append(FindingsHere())
    if not stack.frames:
        report.find("fatal-signal", ERROR, f"{target.program} died of {fault.signal_name}")
        raise Incomplete("gdb cannot read the registers of the thread", "The core may be damaged.")
    tracer = Tracer(stack)
    cause = _cause(fault, tracer)
    level = stack.own_level(fault.level)
    place = stack.places[level]
    trail = Trail(stack, cause.bad, level) if cause.bad else None
    records = involved.rows(stack, cause.bad)
    facts = _facts(fault, cause, trail, level)
    report.summary.update(facts, **_nearest(records))
    message = cause.message.replace("{}", _name(stack, cause, trail, level), 1)
    if cause.code != "killed-by-signal":
        message += f", in {place}" + "".join(
            f", for {row['kind']} {row['id']}" for row in records[:1] if not row["inferred"]
        )
    bugs = list(_known_bugs(stack, level, trail))
    is_known = any(is_sure for _, is_sure in bugs)
    report.find(cause.code, ERROR, message, "" if is_known else cause.advice, **facts)
    for bug, is_sure in bugs:
        _report_known_bug(report, bug, is_sure)

    report.say(_signal_line(fault, tracer))
    held = locks_held.describe(stack)
    if held:
        report.summary["locks_held"] = held
        report.say(f"It held: {', '.join(held)}.")
    _show_source(report, stack, level)
    if trail:
        _show_trail(report, stack, trail)
    columns = [Column("kind", "what"), Column("id", "id")]
    columns += [Column(key, key, optional=True) for key in ("name", "user", "state")]
    columns += [Column("evidence", "seen as"), Column("inferred", "inferred")]
    report.table("involved", columns, "Involved").extend(records)
    exhaustion.report_on(target, report, cause.code == exhaustion.CODE)
    report.table("frames", ()).extend({"level": n, **each.row()} for n, each in enumerate(stack.places))
    report.blocks.append(Listing(f"Stack of thread {stack.tid}", listing(stack.places, level), True))
    note_missing_symbols(report, stack, level, "the source line, the name of the bad value and the records")


def _cause(fault: Fault, tracer: Tracer) -> Cause:
    if is_from_outside(fault):
        sender = f"process {fault.sender}" if fault.sender else "a process outside its container"
        advice = "That is no fault in its code. A watchdog does this to a stuck daemon: try `hang-explain`."
        message = f"{sender} ended the daemon with {fault.signal_name}"
        return Cause("killed-by-signal", message, advice, details={"sender_pid": fault.sender})
    if fault.signal == signal.SIGABRT:
        return aborts.explain(fault, tracer)
    if fault.signal in _LIMITS:
        message = (
            f"the kernel ended the daemon with {fault.signal_name}: {_LIMITS[signal.Signals(fault.signal)]}"
        )
        return Cause("killed-by-signal", message, "Raise or lift the limit in the daemon's unit file.")
    if fault.sender is not None or fault.signal == signal.SIGQUIT:
        return Cause("fatal-signal", f"the daemon got {fault.signal_name} from itself or its terminal")
    if fault.signal == signal.SIGFPE:
        return _arithmetic(fault, tracer)
    if fault.signal == signal.SIGILL:
        point = tracer.point(fault.level)
        if point and point.instruction.is_a("ud2"):
            return Cause(
                "illegal-instruction", "the code reached a trap that the compiler put on an impossible path"
            )
        advice = "Was the program built for a newer processor, or overwritten while it ran?"
        return Cause("illegal-instruction", "this processor does not know an instruction", advice)
    return bad_memory.explain(fault, tracer)


def _arithmetic(fault: Fault, tracer: Tracer) -> Cause:
    point = tracer.point(fault.level)
    if point is None or not point.instruction.is_a("div", "idiv"):
        return Cause("arithmetic-error", "an arithmetic error")
    divisor = tracer.operand(point, point.instruction.operands[0])
    if divisor.value:
        number = signed(divisor.value, point.instruction.size or 8)
        message = f"a division overflowed: {{}} is {number}"
        return Cause("arithmetic-error", message, bad=divisor, noun="the divisor")
    divisor.value = 0
    return Cause("division-by-zero", "division by zero: {} is 0", bad=divisor, noun="the divisor")


def _name(stack: Stack, cause: Cause, trail: Optional[Trail], level: int) -> str:
    here, source = (trail.at_fault, trail.source) if trail else (None, None)
    if cause.bad is None:
        return cause.noun
    if here is None or source is None:
        return cause.noun + _whereabouts(cause.bad)
    if source.how == "constant":
        name = cause.noun if here is source else f"`{here.expression}`"
        return f"{name} (a constant in {stack.places[source.level].function})"
    asides = [f"in {stack.places[here.level].function}"] if here.level != level else []
    if source.expression != here.expression:
        elsewhere = f" in {stack.places[source.level].function}" if source.level != here.level else ""
        asides.append(f"from `{source.expression}`{elsewhere}")
    asides += [] if cause.bad.is_certain else ["inferred"]
    name = f"{cause.noun} from `{here.expression}`" if here.how == "returned" else f"`{here.expression}`"
    return f"{name} ({', '.join(asides)})" if asides else name


def _whereabouts(origin: Origin) -> str:
    """All that can be said without types."""
    place = origin.base if origin.kind == LOAD else None
    if place is None or not place.value or not place.root.value:
        return ""
    return f" (read from offset {place.value - place.root.value:#x} of the object at {place.root.value:#x})"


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


def _nearest(records: List[Row]) -> Row:
    return {"involved": {row["kind"]: row["id"] for row in reversed(records)}}


def _signal_line(fault: Fault, tracer: Tracer) -> str:
    stack = fault.stack
    line = f"{stack.target.program} got {fault.signal_name} in thread {stack.tid}"
    if fault.address is not None and fault.signal in (signal.SIGSEGV, signal.SIGBUS):
        line += f", at address {fault.address:#x}"
    level = stack.own_level(fault.level)
    if level > fault.level and stack.places[level - 1].pc != fault.address:
        is_library = stack.places[level - 1].role == RUNTIME
        line += f", inside {tracer.called_by(level) if is_library else stack.places[level - 1].function}"
    return line + (". Its own handler then ran." if fault.level else ".")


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
            report.blocks.append(Source(source.path, first, lines, source.line))


def _show_trail(report: Report, stack: Stack, trail: Trail) -> None:
    columns = [
        Column("level", "frame", "id"),
        Column("function", "function"),
        Column("expression", "expression"),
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


def _release(text: str) -> Tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


def _known_bugs(stack: Stack, level: int, trail: Optional[Trail]) -> Iterator[Tuple[KnownBug, bool]]:
    """Each with whether both the release and the bad value confirm it."""
    daemon, version = daemons.recognise(stack.target), None
    with contextlib.suppress(Incomplete):
        version = daemon.version() if daemon else None
    functions = [place.function.partition(".")[0] for place in stack.places[: level + _KNOWN_BUG_FRAMES]]
    names = [step.expression for step in trail.steps] if trail else []
    has_types = bool(stack.places[level].file)
    for bug in insight_for(stack.target).known_bugs:
        if version and not _release(bug.first_release) <= _release(version) < _release(bug.fixed_release):
            continue
        is_named = any(bug.expression in name for name in names) or not bug.expression
        if bug.function in functions and (is_named or (not has_types and bug.function == functions[level])):
            yield bug, bool(version) and is_named


def _report_known_bug(report: Report, bug: KnownBug, is_sure: bool) -> None:
    report.summary["fixed_in"] = bug.fixed_release
    report.find(
        "known-bug",
        NOTE,
        f"this {'matches' if is_sure else 'may be'} a known bug, "
        f"fixed in {bug.fixed_release} ({bug.reference}): {bug.cause}",
        bug.advice or f"Upgrade to {bug.fixed_release} or later.",
        fixed_in=bug.fixed_release,
        reference=bug.reference,
    )
