"""triage: each analysis and its view fill a report of their own, so that one failure costs one section."""

import contextlib

from gdbext.base.errors import Incomplete, UsageError
from gdbext.base.problems import NOTE
from gdbext.commands.running import guarded
from gdbext.daemons import registry
from gdbext.heap.glibc.arenas import OtherAllocator
from gdbext.linux import liveness
from gdbext.report import Report
from gdbext.resources import usage
from gdbext.target.target import Target
from gdbext.triage.crash import analysis as crash
from gdbext.triage.crash import diagnosis, fault
from gdbext.triage.hang import analysis as hang
from gdbext.triage.heap_check import HeapCheck
from gdbext.triage.ticket import heap, identity, verdict
from gdbext.views import crash as crash_view
from gdbext.views import daemons as daemons_view
from gdbext.views import liveness as liveness_view
from gdbext.views import resources as resources_view
from gdbext.views.hang import threads as threads_view
from gdbext.views.heap import check as check_view
from gdbext.views.ticket import heap as heap_view
from gdbext.views.ticket import identity as identity_view
from gdbext.views.ticket import redaction
from gdbext.views.ticket import sections as sections_view

_SECTIONS = ("daemon", "crash", "threads", "checks", "heap", "resources")


class Ticket:
    def __init__(self, target: Target, watch_seconds: float, redacts: bool) -> None:
        self._target = target
        self._watch_seconds = watch_seconds
        self._redacts = redacts
        self._people = redaction.local_users()
        self._identity = identity.Identity()
        self._evidence = verdict.Evidence()

    def fill(self, report: Report) -> None:
        """`report` gets nothing until the end, so a failure on the way cannot show what was not yet redacted."""
        target, run = self._target, self._target.run()
        sections = {name: Report(name) for name in _SECTIONS}
        steps = [
            ("daemon", self._daemon),
            ("crash", self._crash),
            ("checks", self._checks),
            ("heap", self._heap),
            ("resources", self._resources),
        ]
        # Watching should follow a snapshot closely. Under gdb it lets the process run, which voids the target.
        steps.insert(2 if target.core else len(steps), ("threads", self._threads))
        for name, step in steps:
            try:
                with guarded(sections[name]):
                    step(sections[name])
            except UsageError as error:
                sections[name].gap("not-checked", error.message, error.advice)
        whole = Report(report.command, report.target)
        whole.is_ticket = whole.stays_short = True
        whole.problems.gaps += report.problems.gaps
        verdict.merge({name: each.problems for name, each in sections.items()}, whole.problems)
        now = liveness.check(run)
        self._evidence.is_gone = now.is_gone
        liveness_view.show(now, whole)
        word = verdict.decide(self._evidence, whole.problems)
        sections_view.show_verdict(word, self._evidence, self._identity, target.program, whole)
        sections_view.show(word, sections, self._redacts, whole)
        if self._redacts:
            self._people += redaction.named_in(whole.problems)
            whole = redaction.Redactor(target.memory, self._people, redaction.site_key()).redacted(whole)
        vars(report).update(vars(whole))

    def _daemon(self, section: Report) -> None:
        self._identity = identity.identify(self._target)
        identity_view.show(self._target, self._identity, section)
        identity_view.show_nodes(identity.nodes(self._target), section)
        if self._redacts:
            self._people += identity.people(self._target)

    def _crash(self, section: Report) -> None:
        found = fault.find(self._target)
        if found:
            self._evidence.has_signal = True
            self._evidence.has_faulted = not diagnosis.is_from_outside(found)
            crash_view.show(crash.explain(found, section.problems, self._redacts), section)

    def _threads(self, section: Report) -> None:
        if self._evidence.has_faulted:
            threads_view.show_stacks(hang.threads_of(self._target), section)
        else:
            found = hang.explain(self._target, section.problems, self._watch_seconds)
            self._evidence.is_stuck = found.verdict.is_stuck
            self._evidence.is_accounted_for = found.is_clean
            self._evidence.headline = found.verdict.headline
            self._evidence.threads = len(found.verdict.accounts)
            self._evidence.has_surroundings = bool(found.threads.facts and found.threads.facts.surroundings)
            threads_view.show(found, section)

    def _checks(self, section: Report) -> None:
        daemon = registry.recognise(self._target)
        if daemon:
            daemons_view.show_check(daemon, section)
            self._evidence.has_records = bool(section.summary)

    def _resources(self, section: Report) -> None:
        walked = None
        with contextlib.suppress(Incomplete):  # the heap's section says why
            walked = registry.heap_of(self._target)
        found = usage.measure(self._target, walked)
        self._evidence.resources = [each.name for each in found if each.limit]
        resources_view.show(found, section, is_shown=True)
        usage.check(found, section.problems)

    def _heap(self, section: Report) -> None:
        try:
            brief = heap.HeapBrief(self._target, section.problems)
        except OtherAllocator as other:  # a daemon is no less healthy for that
            section.find(other.code, NOTE, f"the heap was not looked at: {other.message}", other.advice)
            return
        self._evidence.has_heap = True
        heap_view.show(brief, section)
        brief.explain_leaks()
        check = self._target.derived(HeapCheck)
        check.note(section.problems, needs_types=False)
        self._evidence.has_pointers = bool(check.pointers)
        check_view.show_brief(check, section)
