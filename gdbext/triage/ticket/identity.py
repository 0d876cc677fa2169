"""Which daemon this is, and which build: what a developer asks first."""

import contextlib
import time

from gdbext.base import units
from gdbext.base.errors import Incomplete
from gdbext.daemons import registry
from gdbext.report import Listing, Report
from gdbext.target.target import Target


def report_on(target: Target, report: Report) -> None:
    daemon = registry.recognise(target)
    report.summary.update(daemon=daemon.name if daemon else None, version=None, load={})
    if daemon:
        with contextlib.suppress(Incomplete):
            report.summary["version"] = daemon.version()
        with contextlib.suppress(Incomplete):
            report.summary["load"] = daemon.load()
    program, facts = target.modules.executable, target.facts
    if program:
        symbols = (
            "with debug info" if program.has_dwarf else "stripped" if program.file else "not on this machine"
        )
        report.say(f"{program.path} ({target.arch.name}, {symbols}, build id {program.build_id or 'none'})")
    kind = (
        "Process"
        if target.running_pid or not target.core
        else "Snapshot of process"
        if facts
        else "Core of process"
    )
    parts = [f"{kind} {target.pid}"]
    if facts:
        parts[0] += time.strftime(" at %Y-%m-%d %H:%M:%S UTC", time.gmtime(facts.taken_at))
        parts += [
            f"up {units.duration(facts.taken_at - facts.started_at)}",
            f"RSS {units.size(facts.rss_bytes)}",
        ]
    parts += [f"{name.replace('_', ' ')}: {count:,}" for name, count in report.summary["load"].items()]
    report.say(", ".join(parts))
    rows = report.table("modules", ())
    rows += [
        {"module": each.name, "path": each.path, "build_id": each.build_id, "debug_info": each.has_dwarf}
        for each in target.modules
    ]
    lines = [f"{row['build_id'] or 'no build id':40}  {row['path']}" for row in rows]
    report.blocks.append(Listing(f"Build ids of {units.plural(len(rows), 'loaded file')}", lines))
