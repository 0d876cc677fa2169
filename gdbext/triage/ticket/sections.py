"""Runs each analysis into a report of its own, so that one failure costs one section, and joins them."""

from typing import Callable, ContextManager, Dict, NamedTuple, Tuple

from gdbext import __version__
from gdbext.base import units
from gdbext.base.errors import UsageError
from gdbext.base.problems import NOTE, Finding
from gdbext.daemons import registry
from gdbext.daemons.registry import insight_of
from gdbext.linux import liveness
from gdbext.report import FindingsHere, Line, Report, Tile, TileMap
from gdbext.target.target import Target
from gdbext.triage.crash import diagnosis, fault
from gdbext.triage.hang import analysis
from gdbext.triage.ticket import identity, memory
from gdbext.views import daemons
from gdbext.views.crash.explain import report_crash
from gdbext.views.hang import threads
from gdbext.views.ticket import redaction

Guard = Callable[[Report], ContextManager[None]]  # turns any failure into a gap of that report

_TITLES = {"daemon": "Daemon", "crash": "Crash", "threads": "Threads", "checks": "Checks", "heap": "Heap"}
_REDACTED = "User and account names are pseudonyms, and job names are left out; --no-redact shows them."


class Settings(NamedTuple):
    watch_seconds: float
    redacts: bool


class Triage:
    def __init__(self, target: Target, settings: Settings, guard: Guard) -> None:
        self._target = target
        self._settings = settings
        self._guard = guard
        self._sections: Dict[str, Report] = {}
        self._people = redaction.local_users()
        self._has_faulted = False
        self._run = target.run()

    def run(self, report: Report) -> None:
        """`report` gets nothing until the end, so a failure on the way cannot show what was not yet redacted."""
        steps = [
            ("daemon", self._daemon),
            ("crash", self._crash),
            ("checks", self._checks),
            ("heap", self._heap),
        ]
        # Watching should follow a snapshot closely. Under gdb it lets the process run, which voids the target.
        steps.insert(2 if self._target.core else len(steps), ("threads", self._threads))
        for name, step in steps:
            section = self._sections[name] = Report(name)
            try:
                with self._guard(section):
                    step(section)
            except UsageError as error:
                section.gap("not-checked", error.message, error.advice)
        whole = self._joined(report)
        if self._settings.redacts:
            redaction.Redactor(self._target.memory, self._people, redaction.site_key()).copy(whole, report)
        else:
            vars(report).update(vars(whole))

    def _daemon(self, section: Report) -> None:
        identity.report_on(self._target, section)
        # What needs types is reported once, by the checks.
        with Report("").problems.attempt():
            tiles = [Tile(*node) for node in insight_of(self._target).node_states()]
            section.blocks += [TileMap("Nodes", tiles)] if tiles else []
        with Report("").problems.attempt():
            self._people.extend(insight_of(self._target).people() if self._settings.redacts else ())

    def _crash(self, section: Report) -> None:
        found = fault.find(self._target)
        if found:
            # A watchdog's signal says nothing itself: the threads tell why it came.
            self._has_faulted = not diagnosis.is_from_outside(found)
            report_crash(found, section)

    def _threads(self, section: Report) -> None:
        if self._has_faulted:
            threads.show_stacks(analysis.threads_of(self._target), section)
        else:
            threads.show(
                analysis.explain(self._target, section.problems, self._settings.watch_seconds), section
            )

    def _checks(self, section: Report) -> None:
        daemon = registry.recognise(self._target)
        if daemon:
            daemons.show_check(daemon, section)

    def _heap(self, section: Report) -> None:
        memory.report_on(self._target, section)

    def _joined(self, opening: Report) -> Report:
        whole = Report(opening.command, opening.target)
        whole.problems.gaps = list(opening.problems.gaps)
        sections = [(name, self._sections[name]) for name in _TITLES if not _is_empty(self._sections[name])]
        for name, section in sections:
            said = {finding.message for finding in whole.problems.findings}
            for finding in section.problems.findings:
                if finding.message not in said and not _repeats(finding, whole):
                    whole.problems.findings.append(
                        finding._replace(details={**finding.details, "section": name})
                    )
            for gap in section.problems.gaps:
                whole.gap(*gap)
        # Installing debug info is advised once.
        advised = {gap.advice for gap in whole.problems.gaps}
        whole.problems.findings = [
            each._replace(advice="") if each.advice in advised else each for each in whole.problems.findings
        ]
        is_gone = liveness.report_on(self._run, whole)
        verdict, sentence = self._verdict(whole, is_gone)
        if verdict == "stuck":  # so looking again will not find the records at rest
            whole.problems.gaps = [
                gap._replace(advice="") if gap.code == "provisional" else gap for gap in whole.problems.gaps
            ]
        whole.summary.update(
            self._sections["daemon"].summary, verdict=verdict, redacted=self._settings.redacts
        )
        whole.say(sentence, {"clean": "clean", "incomplete": "warning"}.get(verdict, "error"))
        whole.blocks.append(FindingsHere())
        whole.table("sections", ()).extend(
            {"section": name, "status": section.status} for name, section in sections
        )
        for name, section in sections:
            if name != "daemon":
                whole.summary[name] = section.summary
            whole.tables.update({f"{name}_{key}": table for key, table in section.tables.items()})
            _append_blocks(whole, _TITLES[name], section)
        whole.say("")
        whole.say(f"gdbext {__version__}. {_REDACTED if self._settings.redacts else 'Not redacted.'}", "dim")
        return whole

    def _verdict(self, whole: Report, is_gone: bool) -> Tuple[str, str]:
        about = self._sections["daemon"].summary
        who = " ".join(
            filter(None, [about.get("daemon") or self._target.program or "The program", about.get("version")])
        )
        problems = sum(finding.severity != NOTE for finding in whole.problems.findings)
        if is_gone:
            return "gone", f"What follows is {who} as it was until then."
        if self._has_faulted:
            return "crashed", f"{who} crashed."
        if self._sections["threads"].summary.get("stuck"):
            return "stuck", f"{who} was stuck when it was killed." if self._sections[
                "crash"
            ].problems.findings else f"{who} is stuck."
        if self._sections["crash"].problems.findings:
            return "killed", f"{who} was killed."
        if problems:
            return (
                "findings",
                f"{who} has not crashed and is not stuck, but has {units.plural(problems, 'problem')}.",
            )
        if whole.problems.gaps:
            return "incomplete", f"No problem found in {who}, but not everything could be checked."
        return "clean", f"No problem found in {who}."


def _is_empty(section: Report) -> bool:
    return not (section.summary or section.blocks or section.problems.findings or section.problems.gaps)


def _repeats(finding: Finding, whole: Report) -> bool:
    """A daemon's checks may have said it of the heap already, in that daemon's terms."""
    same = {code: code for code in ("stripped", "leak", "heap-mostly-free")}
    said = {**same, "address-space-low": "address-space-exhausted"}.get(finding.code)
    return any(earlier.code == said for earlier in whole.problems.findings)


def _append_blocks(whole: Report, title: str, section: Report) -> None:
    whole.say(title, "section")
    blocks = [block for block in section.blocks if not isinstance(block, FindingsHere)]
    whole.blocks += [
        block._replace(style="") if isinstance(block, Line) and block.style == "heading" else block
        for block in blocks
    ]
    if not blocks:
        whole.say("Not checked; the reason is above." if section.problems.gaps else "Nothing to add.", "dim")
