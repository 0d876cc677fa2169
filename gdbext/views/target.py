"""The `target` of a report."""

from gdbext.linux.processes import Description
from gdbext.report import Report


def show(target: Description, report: Report) -> None:
    report.target.update(
        kind="core" if target.core else "process",
        pid=target.pid,
        core=target.core,
        program=target.program,
        executable=target.executable,
        build_id=target.build_id,
        arch=target.arch,
        pause_seconds=target.pause_seconds,
    )
