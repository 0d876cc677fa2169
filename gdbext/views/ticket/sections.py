"""A ticket as a whole: the verdict, the findings, and then each section."""

from typing import Mapping

from gdbext import __version__
from gdbext.base import units
from gdbext.base.problems import NOTE
from gdbext.report import FindingsHere, Line, Report
from gdbext.triage.ticket import verdict as verdicts
from gdbext.triage.ticket.identity import Identity

_REDACTED = "User and account names are pseudonyms, and job names are left out; --no-redact shows them."
_SENTENCES = {
    verdicts.GONE: "What follows is {who} as it was until then.",
    verdicts.CRASHED: "{who} crashed.",
    verdicts.STUCK: "{who} {is_stuck}.",
    verdicts.KILLED: "{who} was killed.",
    verdicts.FINDINGS: "{who} has not crashed{nor_stuck}, but has {problems}.",
    verdicts.INCOMPLETE: "{who} could not be checked in full, so it may have a problem.",
    verdicts.CLEAN: "No problem found in {who}.",
}


def show_verdict(
    verdict: str, evidence: verdicts.Evidence, identity: Identity, program: str, report: Report
) -> None:
    problems = report.problems
    is_named = (
        evidence.headline and verdict in (verdicts.STUCK, verdicts.FINDINGS) and not evidence.has_signal
    )
    sentence = ("{who} {headline}." if is_named else _SENTENCES[verdict]).format(
        headline=evidence.headline,
        who=" ".join(filter(None, [identity.daemon or program or "The program", identity.version])),
        is_stuck="was stuck when it was killed" if evidence.has_signal else "is stuck",
        nor_stuck=" and is not stuck" * evidence.is_accounted_for,
        problems=units.plural(sum(each.severity != NOTE for each in problems.findings), "problem"),
    )
    report.summary["headline"] = sentence
    report.say(sentence, {verdicts.CLEAN: "clean", verdicts.INCOMPLETE: "warning"}.get(verdict, "error"))
    if verdict == verdicts.CLEAN:
        report.say(_looked_at(evidence), "dim")
    report.blocks.append(FindingsHere())
    # A step is advised once, such as installing debug info.
    advised = {gap.advice for gap in problems.gaps}
    problems.findings = [
        each._replace(advice="") if each.advice in advised else each for each in problems.findings
    ]
    if verdict == verdicts.STUCK:  # so looking again will not find the records at rest
        problems.gaps = [
            gap._replace(advice="") if gap.code == "provisional" else gap for gap in problems.gaps
        ]


def _looked_at(evidence: verdicts.Evidence) -> str:
    parts = [f"the waits of {units.plural(evidence.threads, 'thread')}"]
    parts += ["their peers", "socket queues"] * evidence.has_surroundings
    parts += ["the daemon's records"] * evidence.has_records + ["the heap"] * evidence.has_heap
    parts += ["its pointers"] * evidence.has_pointers
    parts += [f"the limits on {units.listed(list(evidence.resources))}"] * bool(evidence.resources)
    return f"Looked at {', '.join(parts)}." + " This core holds no sockets or peers." * (
        not evidence.has_surroundings
    )


def show(verdict: str, sections: Mapping[str, Report], is_redacted: bool, report: Report) -> None:
    report.summary.update(sections["daemon"].summary, verdict=verdict, redacted=is_redacted)
    keys = (sections[name].summary.get("signature") for name in ("threads", "crash"))
    report.summary["signature"] = next(filter(None, keys), None)
    shown = {name: each for name, each in sections.items() if not _is_empty(each)}
    report.table("sections", ()).extend(
        {"section": name, "status": each.status} for name, each in shown.items()
    )
    for name, section in shown.items():
        if name != "daemon":
            report.summary[name] = section.summary
        report.tables.update({f"{name}_{key}": table for key, table in section.tables.items()})
        report.say(name.capitalize(), "section")
        blocks = [block for block in section.blocks if not isinstance(block, FindingsHere)]
        report.blocks += [
            block._replace(style="") if isinstance(block, Line) and block.style == "heading" else block
            for block in blocks
        ]
        if not blocks:
            report.say(
                "Not checked; the reason is above." if section.problems.gaps else "Nothing to add.", "dim"
            )
    report.say("")
    report.say(f"gdbext {__version__}. {_REDACTED if is_redacted else 'Not redacted.'}", "dim")


def _is_empty(section: Report) -> bool:
    return not (section.summary or section.blocks or section.problems.findings or section.problems.gaps)
