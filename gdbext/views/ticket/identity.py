"""A ticket's first section: the daemon, its build and its nodes."""

import time
from typing import Sequence

from gdbext.base import units
from gdbext.daemons.insight import NodeState
from gdbext.report import Listing, Report, Tile, TileMap
from gdbext.target.target import Target
from gdbext.triage.ticket.identity import Identity


def show(target: Target, identity: Identity, report: Report) -> None:
    report.summary.update(daemon=identity.daemon, version=identity.version, load=identity.load)
    report.summary.update({"serves": identity.serves} if identity.serves else {})
    program, facts = target.modules.executable, target.facts
    if program:
        is_here = program.file and not program.is_rebuilt
        symbols = "with debug info" if program.has_dwarf else "stripped" if is_here else "not on this machine"
        symbols += f", read by {target.profile}" if target.profile else ""
        report.say(f"{program.path} ({target.arch.name}, {symbols}, build id {program.build_id or 'none'})")
    stored = "Snapshot of process" if facts else "Core of process"
    parts = [f"{'Process' if target.running_pid or not target.core else stored} {target.pid}"]
    if facts:
        parts[0] += time.strftime(" at %Y-%m-%d %H:%M:%S UTC", time.gmtime(facts.taken_at))
        parts += [
            f"up {units.duration(facts.taken_at - facts.started_at)}",
            f"RSS {units.size(facts.rss_bytes)}",
        ]
    else:
        parts[0] += time.strftime(
            ", whose file was written at %Y-%m-%d %H:%M:%S UTC", time.gmtime(target.taken_at)
        )
    parts += [f"serving {identity.serves}"] * bool(identity.serves)
    parts += [f"{name.replace('_', ' ')}: {count:,}" for name, count in identity.load.items()]
    report.say(", ".join(parts))
    modules = list(target.modules)
    report.table("modules", ()).extend(
        {"module": each.name, "path": each.path, "build_id": each.build_id, "debug_info": each.has_dwarf}
        for each in modules
    )
    lines = [f"{each.build_id or 'no build id':40}  {each.path}" for each in modules]
    report.blocks.append(Listing(f"Build ids of {units.plural(len(modules), 'loaded file')}", lines))


def show_nodes(nodes: Sequence[NodeState], report: Report) -> None:
    if nodes:
        report.blocks.append(TileMap("Nodes", [Tile(node.name, node.state, node.health) for node in nodes]))
