"""From a suspicion or an ending to what is kept of it, if anything."""

import collections
import contextlib
import json
import signal
import time
from typing import BinaryIO, Dict, Iterator, NamedTuple, Optional, Sequence

from gdbext.base import console, units
from gdbext.base.errors import UsageError
from gdbext.base.problems import NOTE, WARNING
from gdbext.linux import liveness, scratch
from gdbext.linux.pause import AlreadyTraced
from gdbext.linux.processes import Description
from gdbext.render import records
from gdbext.report import Report, Row
from gdbext.runner.request import Request
from gdbext.sentry import signs
from gdbext.sentry.endings import Ending
from gdbext.sentry.evidence import Evidence
from gdbext.sentry.signs import Sign
from gdbext.sentry.site_command import SiteCommand
from gdbext.sentry.store import Kept, Store

_MOST_LISTED = 100
_GROWTHS_WITHOUT_LOAD = 3
_MORE_LOAD = 1.2
# They say nothing of the cause, so two such incidents need not be alike.
_NO_CAUSES = _NOT_TRIAGED, _GONE = "not-triaged", "daemon-gone"


class Incident(NamedTuple):
    signature: str
    cause: Row  # a finding, or what was not checked
    at: float
    kept: Optional[Kept]  # None if it could not be
    times: int = 1


class Verdict(NamedTuple):
    signature: str  # "" if all is well
    is_stuck: bool
    pause_seconds: float


class _OutOfTime(BaseException):
    pass


@contextlib.contextmanager
def _within(seconds: float) -> Iterator[None]:
    def ring(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Incidents:
    def __init__(self, store: Store, request: Request, command: SiteCommand, seconds: float) -> None:
        self._store, self._request, self._command, self._seconds = store, request, command, seconds
        self.latest: "collections.OrderedDict[str, Incident]" = collections.OrderedDict()  # by signature
        self.latest_at = store.latest_at()
        self.captures = self.count = self.passed_over = 0
        self._unkept: Optional[BinaryIO] = None
        self.last_triage: Optional[Row] = None  # of the live daemon
        self.last_triage_at = 0.0
        self._load: Dict[str, int] = {}
        self._growths = 0

    def forget_run(self) -> None:
        self.last_triage, self._load, self._growths = None, {}, 0

    def pass_over(self) -> None:
        """An ending that the limit keeps from being explained."""
        self.count, self.passed_over, self.latest_at = self.count + 1, self.passed_over + 1, time.time()

    def look_into(
        self,
        daemon: Description,
        why: Sequence[Sign],
        known: Sequence[str] = (),
        is_last_chance: bool = False,
    ) -> Verdict:
        """An incident with a `known` signature is still going on, and is not kept again."""
        self.captures += 1
        with Evidence(daemon, self._store, self._request) as evidence:
            with self._in_time(evidence, why):
                evidence.take_snapshot(may_evict=False)
                evidence.triage_live()
            report, triaged = evidence.own_report(), evidence.record
            if not (why or is_last_chance) and _was_only_disturbed(evidence, daemon.pid):
                console.tell("the routine check is put off, as the daemon has ended or a debugger has it")
                return Verdict("", False, evidence.pause_seconds)
            self._judge(why, triaged, report)
            _note_failure(evidence, report)
            is_trouble = report.status != "clean" or _is_trouble(triaged, bool(why) or is_last_chance)
            evidence.add(report)
            if triaged:
                tables = {"resources": triaged["tables"].get("resources_resources", [])}
                self.last_triage, self.last_triage_at = {**triaged, "tables": tables}, time.time()
            signature = records.signature(evidence.record) if is_trouble else ""
            if signature and signature not in known:
                if triaged and not (evidence.core or self._store.has_core(daemon.program, signature)):
                    evidence.take_snapshot(may_evict=True)
                self._keep(evidence, why)
            is_stuck = evidence.record["summary"].get("verdict") == "stuck"
            return Verdict(signature, is_stuck, evidence.pause_seconds)

    def explain(self, ending: Ending, core: Optional[str]) -> bool:
        """False for an ordinary stop."""
        with Evidence(ending.run.description, self._store, self._request) as evidence:
            report = evidence.own_report()
            if core:
                with self._in_time(evidence, ()):
                    evidence.triage_crash(core)
                _note_failure(evidence, report)
            else:
                ending.explain_without_core(report.problems)
            if core or report.status != "clean":
                evidence.add(report)
                self._keep(evidence, ())
            return bool(evidence.record)

    @contextlib.contextmanager
    def _in_time(self, evidence: Evidence, why: Sequence[Sign]) -> Iterator[None]:
        """A core that was taken is kept even if we are told to end."""
        try:
            with _within(self._seconds):
                yield
        except _OutOfTime:
            evidence.failure = UsageError(f"it took over {units.duration(self._seconds)}", "See --within.")
        except (KeyboardInterrupt, SystemExit):
            if evidence.core:
                report, evidence.failure = evidence.own_report(), UsageError("sentry was told to end")
                _note_failure(evidence, report)
                evidence.add(report)
                self._keep(evidence, why)
            raise

    def _judge(self, why: Sequence[Sign], triaged: Row, report: Report) -> None:
        """What takes more than one look, or lies outside the daemon, so that triage cannot tell."""
        for sign in why:
            if sign.key == (signs.LIMIT, signs.MEMORY):
                advice = "`gdbext heap-owners` says what holds it. A higher limit buys time."
                report.find("memory-low", WARNING, sign.text, advice)
            elif sign.key == (signs.GROWTH, signs.MEMORY) and triaged:
                load = triaged["summary"].get("load") or {}
                is_load = any(count > _MORE_LOAD * self._load.get(name, 0) for name, count in load.items())
                self._growths, self._load = 0 if is_load else self._growths + 1, load
                if self._growths >= _GROWTHS_WITHOUT_LOAD:
                    message = (
                        f"{sign.text}; it has grown by half {self._growths} times, with no more work to hold"
                    )
                    report.find(
                        "keeps-growing", WARNING, message, "`gdbext leak-diff CORE -p PID` says what grows."
                    )

    def _keep(self, evidence: Evidence, why: Sequence[Sign]) -> None:
        record, kept = evidence.record, None
        signature, now = records.signature(record) or "ended", time.time()
        suspicions = [{"kind": sign.kind, "message": sign.text} for sign in why]
        record["summary"]["incident"] = {"kept_at": round(now), "suspicions": suspicions}
        lines = [f"sentry looked because {units.listed([sign.text for sign in why[:3]])}."] * bool(why)
        if evidence.why_no_core:
            message = f"no core was kept: {evidence.why_no_core}"
            record["findings"].append(
                {"code": "core-not-kept", "severity": NOTE, "message": message, "advice": ""}
            )
            lines.append(f"N{message[1:]}.")
        text = evidence.text + "\n" + "".join(f"{console.printable(line)}\n" for line in lines)
        cause = records.cause(record) or {
            "code": _GONE,
            "message": "it ended with a core",
            "advice": "",
        }
        try:
            kept = self._store.keep(record, text, signature, evidence.core, cause["code"] not in _NO_CAUSES)
            console.tell(f"{cause['message']}; see {kept.record_path[: -len('json')]}txt")
            self._command.start(kept.record_path)
        except OSError as error:
            console.tell(f"{cause['message']}; it cannot be kept in {self._store.folder}: {error.strerror}")
            self._command.start(self._in_memory(record))
        earlier = self.latest.pop(signature, None)
        self.latest[signature] = Incident(signature, cause, now, kept, earlier.times + 1 if earlier else 1)
        self.count, self.latest_at = self.count + 1, now
        if len(self.latest) > _MOST_LISTED:
            self.latest.popitem(last=False)

    def _in_memory(self, record: Row) -> str:
        """A path for the site's command, as a full disk must not keep anyone from being paged."""
        if self._unkept:
            self._unkept.close()
        self._unkept = scratch.memory_file()
        self._unkept.write(json.dumps(record).encode() + b"\n")
        return scratch.path_of(self._unkept)


def _was_only_disturbed(evidence: Evidence, pid: int) -> bool:
    """An ending is explained in its own right."""
    if evidence.record:
        return [each["code"] for each in records.troubles(evidence.record)] == [_GONE]
    return isinstance(evidence.failure, AlreadyTraced) or liveness.is_ending(pid)


def _note_failure(evidence: Evidence, report: Report) -> None:
    if not evidence.record:
        failure = evidence.failure or UsageError(evidence.why_no_core)
        advice = "`gdbext triage -c CORE` explains the core." if evidence.core else failure.advice
        report.gap(_NOT_TRIAGED, f"triage did not finish: {failure.message}", advice)


def _is_trouble(triaged: Row, is_suspected: bool) -> bool:
    """A check that a stripped daemon lacks the types for is no incident. Threads in doubt are, if it was suspected."""
    is_in_doubt = any(gap["code"] in ("unaccounted", "one-look") for gap in triaged.get("unchecked", ()))
    return triaged.get("status") == "findings" or (is_suspected and is_in_doubt)
