"""The `target` of a report."""

from typing import Optional

from gdbext.base import units
from gdbext.base.problems import NOTE
from gdbext.linux.processes import Description
from gdbext.profiles import shelf
from gdbext.report import Line, Report
from gdbext.target.profile_use import NEIGHBOUR, ProfileUse
from gdbext.target.target import Target


def show(target: Description, report: Report) -> None:
    report.target.update(
        kind="core" if target.core else "process",
        host=target.host,
        pid=target.pid,
        core=target.core,
        program=target.program,
        executable=target.executable,
        build_id=target.build_id,
        arch=target.arch,
        pause_seconds=target.pause_seconds,
    )


def show_time(target: Target, report: Report) -> None:
    """Last, and for people only of a stored core. A ticket has it in its first section."""
    report.target.update(taken_at=round(target.taken_at), time_is_exact=target.is_time_exact)
    if target.core and not target.running_pid and not report.is_ticket:
        report.blocks = [*report.arranged(), Line("", ""), Line(when_taken(target), "dim")]


def when_taken(target: Target) -> str:
    when = f"{units.clock(target.taken_at)} {units.zone(target.taken_at)}"
    if target.snapshot:
        return f"From a snapshot taken on {target.snapshot.process.host} at {when}."
    return f"From a core whose file was written at {when}."


def show_types(target: Target, report: Report) -> None:
    show_profile(target.profile, report)
    if target.profile_refusal and shelf.given():
        report.gap("profile-refused", target.profile_refusal, "Make one of this build with `gdbext profile`.")


def show_profile(used: Optional[ProfileUse], report: Report) -> None:
    if used:
        report.target["profile"] = {
            "path": used.path,
            "release": used.release,
            "label": used.label,
            "match": used.match,
            "misfits": used.misfits,
        }
    if used and used.match == NEIGHBOUR:
        report.find(
            "neighbour-profile",
            NOTE,
            f"the daemon is stripped, so its types are those of {used}, which passed the checks on its data",
            "For certainty, give --profile a profile of this build, from `gdbext profile`.",
        )
