"""One trace: look at the heap, sample, let the daemon run, and look again."""

import contextlib
import time
from typing import Callable, ContextManager, Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence

from gdbext.base.errors import Incomplete, UsageError
from gdbext.base.problems import NOTE, Problems
from gdbext.control import interface as stops
from gdbext.control.interface import Control, Stop
from gdbext.daemons.registry import analyse, heap_of, insight_of
from gdbext.heap.analysis import Heap
from gdbext.libc.allocators import Allocators
from gdbext.linux import procfs
from gdbext.linux.processes import Description
from gdbext.linux.tracefs import Tracefs
from gdbext.stacks.frames import note_unread_files
from gdbext.target.profile_use import ProfileUse
from gdbext.target.target import Target
from gdbext.tracing import bursts, conclusions, folding, outcomes, selection
from gdbext.tracing.breakpoints import Sampler
from gdbext.tracing.call_stacks import Stack
from gdbext.tracing.folding import Fold
from gdbext.tracing.limits import BREAKPOINTS, ENOUGH, PROBES, Limits, Timing
from gdbext.tracing.outcomes import Fates, Outcome
from gdbext.tracing.probes import children, host, points
from gdbext.tracing.probes.host import Unavailable
from gdbext.tracing.probes.watch import Plan, Watch, politely
from gdbext.tracing.probes.window import Window
from gdbext.tracing.selection import Choice
from gdbext.tracing.sites import Site, site_of
from gdbext.triage import known_bugs

_IN_USERS_GDB = "gdb is attached to the daemon; `gdbext leak-trace` in a shell can use probes"


class Trace(NamedTuple):
    """The parts come in this order, and one that failed leaves the later ones as they start."""

    target: Optional[Description] = None
    profile: Optional[ProfileUse] = None
    pause_seconds: float = 0.0  # the longest
    has_no_leak: bool = False  # so that there is nothing to trace
    choice: Optional[Choice] = None
    method: Optional[str] = None
    why_no_probes: str = ""
    timing: Timing = Timing()
    ended_by: Optional[str] = None
    calls: int = 0
    matching_calls: int = 0
    lost_events: int = 0
    windows: int = 0
    sites: Sequence[Site] = ()  # the most called first
    is_over: bool = False  # sampling, and the wait after it
    outcomes: Optional[Sequence[Outcome]] = None  # None if what became of the samples is unknown
    folds: Sequence[Fold] = ()
    are_all_freed: bool = False

    @property
    def sampled(self) -> int:
        return sum(site.sampled for site in self.sites)


class _Start(NamedTuple):
    """What is kept of the first snapshot."""

    choice: Choice
    allocators: Allocators
    plan: Plan
    bugs: List[known_bugs.Match]


class Tracer:
    def __init__(self, control: Control, limits: Limits, problems: Problems) -> None:
        self._control, self._limits, self._problems = control, limits, problems
        self.trace = Trace()  # so far
        self._fates = Fates()
        self._sites: Dict[Stack, Site] = {}
        self._last_look = Problems()
        self._is_corrupt = self._follows_children = False

    def run(self, what: str, size: Optional[int], before_sampling: Callable[[Trace], None]) -> None:
        if what and size:
            raise UsageError("give a group or --size, not both")
        with contextlib.suppress(OSError), Tracefs() as tracefs:
            tracefs.remove_leftovers()
        start = self._look_first(what, size)
        if start is None:
            return
        try:
            self._probe(start, before_sampling)
        except Unavailable as reason:
            if self._limits.method == PROBES:
                raise UsageError(f"cannot use probes: {reason}", "Leave out --method.") from None
            self._update(method=BREAKPOINTS, why_no_probes=str(reason))
            if str(reason):
                self._problems.find(
                    "no-probes", NOTE, f"it used breakpoints, which see far less, since {reason}"
                )
            before_sampling(self.trace)
            self._break(start)

    def _update(self, **parts: object) -> None:
        self.trace = self.trace._replace(**parts)  # type: ignore[arg-type]

    def _look_first(self, what: str, size: Optional[int]) -> Optional[_Start]:
        copying = _Stopwatch()
        with self._control.look(self._limits.pause, copying) as target:
            self._update(target=target.description)
            self._note_snapshot(target)
            heap = heap_of(target)
            self._update(profile=target.profile)
            first_look = Problems()  # what only blurs this look has no bearing on the result
            heap.note_problems(first_look)
            if heap.is_corrupt:
                self._problems.findings += first_look.findings
                raise Incomplete(
                    "a damaged heap is not traced", "`crash-explain` and `heap-why` may say more."
                )
            chosen = selection.choose(heap, what, size)
            allocators = Allocators(target)
            self._update(choice=chosen, has_no_leak=chosen is None)
            if chosen is None:
                heap.note_unproven(first_look)
                self._problems.gaps += first_look.gaps
                return None
            sizes = points.filter_for(points.chunks(chosen, target.arch, heap.blocks.layout.alignment))
            pid = self._control.run.pid if self._control.run else target.pid
            plan = Plan(
                pid,
                points.find(target),
                sizes,
                copying.seconds,
                self.trace.pause_seconds,
                children.may_have(target),
            )
            return _Start(chosen, allocators, plan, known_bugs.leaks_that_it_has(target))

    def _probe(self, start: _Start, before_sampling: Callable[[Trace], None]) -> None:
        if self._limits.method == BREAKPOINTS or self._control.keeps_daemon:
            raise Unavailable(_IN_USERS_GDB * (self._limits.method != BREAKPOINTS))
        if procfs.is_stopped(start.plan.pid):
            raise procfs.left_stopped(start.plan.pid)
        with contextlib.ExitStack() as probes:
            with host.refusals():
                watch = Watch(self._control, self._limits, start.plan, probes.enter_context(Tracefs()))
                start.allocators.in_process(watch.target)
                wanted = probes.enter_context(watch.defined())
                watch.try_out(wanted)
            self._update(method=PROBES)
            self._follows_children = watch.follows_children
            before_sampling(self.trace)

            def settle(window: Optional[Window], copying: Optional[ContextManager[None]]) -> float:
                if window is None and not self._fates.has_held:
                    return 0
                with self._looking_again(copying) as heap, politely():
                    self._fates.reconsider(heap, window.has_seen if window else lambda _: False)
                    if window:
                        self._fates.settle(heap, *window.samples())
                    self._name(heap.target, watch.unwinder.stacks.values())
                    return heap.target.snapshot.pause_seconds if heap.target.snapshot else 0

            with self._judging(start):
                try:
                    watch.run(wanted, settle)
                except OSError as error:
                    raise Incomplete(f"the kernel refused a probe: {error.strerror}") from None
                finally:
                    self._name(watch.target, watch.unwinder.stacks.values())
                    self._update(timing=watch.timing, lost_events=watch.lost_events, windows=watch.windows)
                    self._end_sampling(watch.stop, watch.calls, watch.matching_calls)
                self._require_daemon(watch.stop)

    def _break(self, start: _Start) -> None:
        attaching, limits = time.monotonic(), self._limits
        with self._control.breakpoints() as breakpoints:
            sampler = Sampler(
                breakpoints, start.allocators, start.choice, limits.samples or bursts.MOST_SAMPLES
            )
            self._note_pause(time.monotonic() - attaching)
            stop, timing = bursts.sample(breakpoints, sampler, limits, self._problems)
        pcs = (caller.pc for stack in sampler.stacks for caller in stack.callers)
        note_unread_files(self._problems, breakpoints.target, pcs)
        self._name(breakpoints.target, sampler.stacks)
        self._update(timing=timing)
        self._end_sampling(stop, sampler.calls, sum(stack.calls for stack in sampler.stacks))
        if sampler.samples and stop.reason in (stops.TIME_UP, ENOUGH):
            stop = self._control.let_run(limits.wait)
        with self._judging(start):
            self._require_daemon(stop)
            if sampler.samples:
                with self._looking_again() as heap:
                    self._fates.settle(heap, sampler.samples.values(), ())
                    self._name(heap.target, ())

    def _name(self, target: Target, stacks: Iterable[Stack]) -> None:
        """Reading the code for a stripped daemon's lines takes time, so that is only for those with survivors."""
        lasting = {each.sample.stack for each in self._fates.survivors}
        for stack in {*stacks, *lasting}:
            site = self._sites.get(stack)
            if site is None or (stack in lasting and not site.has_given_lines):
                self._sites[stack] = site_of(
                    stack, target, insight_of(target), stack in lasting and target.has_debugger
                )

    def _end_sampling(self, stop: Stop, calls: int, matching_calls: int) -> None:
        self._sites = {
            stack: site._replace(calls=stack.calls, sampled=stack.samples)
            for stack, site in self._sites.items()
        }
        most_called = sorted(self._sites.values(), key=lambda site: -site.calls)
        self._update(
            ended_by=stop.reason, calls=calls, matching_calls=matching_calls, sites=most_called, is_over=True
        )

    def _require_daemon(self, stop: Stop) -> None:
        if stop.daemon_is_gone:
            stop.note_failure(self._problems)
            raise Incomplete(str(stop))

    @contextlib.contextmanager
    def _looking_again(self, copying: Optional[ContextManager[None]] = None) -> Iterator[Heap]:
        with self._control.look(self._limits.pause, copying) as target:
            self._note_snapshot(target)
            heap, self._last_look = analyse(target), Problems()
            yield heap
            heap.note_problems(self._last_look)
            self._is_corrupt = heap.is_corrupt
            if any(survivor.node.is_lost for survivor in self._fates.survivors):
                heap.note_unproven(self._last_look)

    @contextlib.contextmanager
    def _judging(self, start: _Start) -> Iterator[None]:
        """Around the looks that settle the fates."""
        problems, group = self._problems, start.choice.group
        try:
            yield
        except (Incomplete, UsageError) as failure:
            problems.gap(
                "fates-unknown",
                f"what became of the sampled blocks is unknown: {failure.message}",
                failure.advice,
            )
            return
        problems.findings += self._last_look.findings
        problems.gaps += self._last_look.gaps
        judged = outcomes.judge(self._sites, self._fates.survivors, group)
        folds = folding.fold(judged)
        conclusions.note(folds, group, problems, start.plan.may_share_heap and not self._follows_children)
        self._note_lost_events(judged)
        lost = [[frame.name for frame in each.site.own_frames] for each in judged if each.lost]
        for match in known_bugs.of_allocation(start.bugs, lost):
            known_bugs.note(problems, match)
        is_any_left = self._fates.survivors or self._is_corrupt or any(each.unsure for each in judged)
        are_all_freed = group.kind == selection.SIZE and self.trace.sampled > 0 and not is_any_left
        self._update(outcomes=judged, folds=folds, are_all_freed=are_all_freed)

    def _note_lost_events(self, judged: Sequence[Outcome]) -> None:
        count, unsure = self.trace.lost_events, sum(each.unsure for each in judged)
        if count:
            message = (
                f"{count:,} events came too fast to be read, so {unsure:,} blocks were left out as uncertain"
            )
            self._problems.find(
                "events-lost", NOTE, message, "A smaller group, or --size, makes fewer.", count=count
            )

    def _note_snapshot(self, target: Target) -> None:
        if target.snapshot:
            self._note_pause(target.snapshot.pause_seconds)

    def _note_pause(self, seconds: float) -> None:
        self._update(pause_seconds=max(self.trace.pause_seconds, round(seconds, 3)))


class _Stopwatch:
    seconds = 0.0

    def __enter__(self) -> None:
        self._began = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self.seconds = time.monotonic() - self._began
