"""One trace: look at the heap, sample, let the daemon run, and look again."""

import time
from typing import Dict, NamedTuple, Optional

from gdbext.base import console, units
from gdbext.base.errors import Incomplete, UsageError
from gdbext.control import interface as stops
from gdbext.control.interface import Breakpoints, Control, Stop
from gdbext.daemons.registry import analyse, heap_of
from gdbext.libc.allocators import Allocators
from gdbext.report import Report, Row
from gdbext.target.target import Target
from gdbext.tracing import outcomes, selection
from gdbext.tracing.breakpoints import PADDINGS, Sampler
from gdbext.tracing.call_stacks import Stack
from gdbext.tracing.pacing import Pacer
from gdbext.tracing.selection import Choice

ENOUGH = "count"
_RETURN_SECONDS = 2.0  # for calls under way to come back at the end
_HOPELESS = 2  # times the limit, with no breakpoint in, at which gdb's mere presence is too much


class Limits(NamedTuple):
    seconds: float
    samples: int
    overhead: float  # from 0 to 1
    wait: float
    pause: float


def trace(control: Control, report: Report, what: str, size: Optional[int], limits: Limits) -> None:
    if what and size:
        raise UsageError("give a group or --size, not both")
    _Trace(control, report, limits).run(what, size)


class _Trace:
    def __init__(self, control: Control, report: Report, limits: Limits) -> None:
        self._control, self._report, self._limits = control, report, limits
        report.summary.update(
            dict.fromkeys(("group", "group_blocks", "group_bytes", "ended_by", "lost", "held", "freed")),
            **dict.fromkeys(("calls", "matching_calls", "sampled"), 0),
            **dict.fromkeys(("traced_seconds", "watched_seconds", "overhead", "pause_seconds"), 0.0),
        )
        report.table("stacks", ())

    def run(self, what: str, size: Optional[int]) -> None:
        report = self._report
        with self._control.look(self._limits.pause) as target:
            report.target.update(target.describe())
            self._note_snapshot(target)
            heap = heap_of(target)
            problems = Report(report.command)  # what only blurs this look has no bearing on the result
            heap.note_problems(problems.problems)
            if problems.problems.findings:
                report.problems.findings += problems.problems.findings
                raise Incomplete(
                    "a damaged heap is not traced", "`crash-explain` and `heap-why` may say more."
                )
            chosen = selection.choose(heap, what, size)
            if chosen is None:
                heap.note_unproven(problems.problems)
            allocators = Allocators(target)
        if chosen is None:
            report.problems.gaps += problems.problems.gaps
            report.say(f"Nothing was traced: {'`' + what + '` has no leak' if what else 'no block is lost'}.")
            report.say("For memory that grows but is still held, give a path from `heap-owners`.")
            return
        report.summary.update(group=chosen.group.name, group_blocks=chosen.blocks, group_bytes=chosen.bytes)
        report.say(f"{chosen.group.name}: {_amount(chosen)} at the start", "heading")
        self._announce_terms(chosen)
        self._sample_and_judge(allocators, chosen)

    def _announce_terms(self, chosen: Choice) -> None:
        limits = self._limits
        console.tell(
            f"tracing `{chosen.group.name}` ({_amount(chosen)}) for up to {units.duration(limits.seconds)} "
            f"or {units.plural(limits.samples, 'sample')}. Ctrl-C ends it early."
        )
        console.tell(
            f"this puts breakpoints in malloc, slows the daemon by up to about {limits.overhead:.0%}, and makes "
            f"each sampled block {PADDINGS[0]} bytes or so larger. {stops.KILL_RISK}"
        )

    def _sample_and_judge(self, allocators: Allocators, chosen: Choice) -> None:
        report, attaching = self._report, time.monotonic()
        with self._control.breakpoints() as breakpoints:
            sampler = Sampler(breakpoints, allocators, chosen, self._limits.samples)
            self._note_pause(time.monotonic() - attaching)
            stop = self._sample(breakpoints, sampler)
        for path in breakpoints.misread_files():
            report.gap(
                "library-mismatch",
                f"{path} is not the build that the daemon loaded, so stacks through it are unreliable",
                "Run `gdbext leak-trace -p PID` from the shell, which reads the daemon's own copy.",
            )
        rows = outcomes.describe_stacks(breakpoints.target, sampler.stacks)
        report.summary.update(
            ended_by=stop.reason,
            calls=sampler.calls,
            matching_calls=sum(stack.calls for stack in rows),
            sampled=sum(stack.samples for stack in rows),
        )
        if sampler.samples and stop.reason in (stops.TIME_UP, ENOUGH):
            stop = self._control.let_run(self._limits.wait)
        try:
            self._judge(stop, chosen, sampler, rows)
        finally:
            self._say_cost()

    def _sample(self, breakpoints: Breakpoints, sampler: Sampler) -> Stop:
        limits, watched = self._limits, 0.0
        pacer = Pacer(limits.overhead, limits.seconds, time.monotonic, breakpoints.busy_seconds)
        sampler.should_pause = pacer.is_burst_over
        stop = Stop(stops.TIME_UP)
        while stop.reason in (stops.HIT, stops.TIME_UP):
            began, left = pacer.elapsed, limits.seconds - pacer.elapsed
            console.progress(f"tracing: {began:.0f} of {limits.seconds:.0f} s, {sampler.taken:,} sampled")
            if left <= 0 or sampler.is_full:
                stop = Stop(ENOUGH if sampler.is_full else stops.TIME_UP)
                break
            if not pacer.is_burst_over():
                sampler.switch_on()
                stop = breakpoints.run(min(left, 1))
                watched += pacer.elapsed - began
                continue
            sampler.switch_off()
            if sampler.is_waiting:
                stop = breakpoints.run(min(left, 1))
                continue
            spent, stop = pacer.spent, breakpoints.run(min(left, pacer.rest()))
            rested = pacer.elapsed - began
            if rested > 1 and (pacer.spent - spent) / rested > _HOPELESS * limits.overhead:
                self._report.gap(
                    "too-slow",
                    "tracing ended early: the daemon starts so many threads or children that gdb slows it "
                    "even without breakpoints",
                    "Try again at a quieter time, or allow more with --max-overhead.",
                )
                stop = Stop(stops.TIME_UP)
                break
        console.progress(None)
        stop = _await_returns(breakpoints, sampler, stop)
        self._report.summary.update(
            traced_seconds=round(pacer.elapsed, 3),
            watched_seconds=round(watched, 3),
            overhead=round(min(pacer.spent / pacer.elapsed, 1), 4),
        )
        return stop

    def _judge(self, stop: Stop, chosen: Choice, sampler: Sampler, rows: Dict[Stack, Row]) -> None:
        report = self._report
        try:
            if stop.daemon_is_gone:
                stop.report_failure(report)
                raise Incomplete(str(stop))
            found = []
            if sampler.samples:
                with self._control.look(self._limits.pause) as target:
                    self._note_snapshot(target)
                    heap = analyse(target)
                    found = outcomes.survivors(heap, sampler.samples.values())
                    heap.note_problems(report.problems)
                    if any(survivor.node.is_lost for survivor in found):
                        heap.note_unproven(report.problems)
        except (Incomplete, UsageError) as failure:
            outcomes.show(report, sorted(rows.values(), key=lambda row: -row["calls"]), are_judged=False)
            message = f"what became of the sampled blocks is unknown: {failure.message}"
            report.gap("fates-unknown", message, failure.advice)
            return
        ranked = outcomes.add_fates(rows, found, chosen.group)
        outcomes.show(report, ranked, are_judged=True)
        outcomes.conclude(report, ranked, chosen.group)

    def _note_snapshot(self, target: Target) -> None:
        if target.snapshot:
            self._note_pause(target.snapshot.pause_seconds)

    def _note_pause(self, seconds: float) -> None:
        summary = self._report.summary
        summary["pause_seconds"] = max(summary["pause_seconds"], round(seconds, 3))

    def _say_cost(self) -> None:
        report, summary = self._report, self._report.summary
        watched = min(summary["watched_seconds"] / max(summary["traced_seconds"], 0.001), 1)
        report.say(
            f"Watched for {watched:.0%} of {units.duration(summary['traced_seconds'])}: "
            f"{units.plural(summary['calls'], 'allocation')}, {summary['matching_calls']:,} of a matching size, "
            f"{summary['sampled']:,} sampled."
        )
        report.say(
            f"Overhead: {summary['overhead']:.1%} of that time; the longest pause was "
            f"{units.duration(summary['pause_seconds'])}. No breakpoint is left."
        )


def _amount(chosen: Choice) -> str:
    amount = units.amount(chosen.bytes, chosen.blocks)
    return f"{amount} lost" if chosen.group.kind == selection.LEAK else amount


def _await_returns(breakpoints: Breakpoints, sampler: Sampler, stop: Stop) -> Stop:
    sampler.should_pause = lambda: True
    deadline = time.monotonic() + _RETURN_SECONDS
    while sampler.is_waiting and time.monotonic() < deadline:
        if stop.daemon_is_gone or stop.reason == stops.USER_STOP:
            break
        sampler.switch_off()
        later = breakpoints.run(deadline - time.monotonic(), is_winding_up=True)
        stop = stop if later.reason in (stops.HIT, stops.TIME_UP) else later
    sampler.abandon()
    return stop
