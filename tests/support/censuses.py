"""Censuses of a made-up daemon, for testing the verdicts without a gdb."""

import itertools

from gdbext.commands import leak_watch
from gdbext.growth import census, history
from gdbext.growth.census import Breakdown, Census, Group, Room
from gdbext.growth.history import History
from gdbext.report import Report

MB = 1_000_000
START = 1_800_000_000
BASE_BYTES = 10 * MB


def made_up(hour, held=None, leaked=None, jobs=None, held_by=census.GLOBAL, **fields):
    """`held` and `leaked` give bytes by name. `a->b` lies below `a`, and every block has 100 bytes."""
    held, leaked = held or {}, leaked or {}
    owners = [Group(name, size // 100, size, census.NOTHING) for name, size in leaked.items()]
    for name in held:
        size = sum(part for path, part in held.items() if f"{path}->".startswith(f"{name}->"))
        owners.append(Group(name, size // 100, size, held_by, name.rpartition("->")[0]))
    used = BASE_BYTES + sum(held.values()) + sum(leaked.values())
    return Census(
        format=1,
        written_by="gdbext",
        program="daemon",
        build="b1",
        pid=7,
        run="r1",
        has_debug_info=True,
        taken_at=float(START + 3600 * hour),
        time_is_exact=True,
        pause_seconds=0.01,
        rss_bytes=used,
        used_bytes=used,
        free_bytes=0,
        leaked_bytes=sum(leaked.values()),
        load={} if jobs is None else {"jobs": jobs},
        owners=Breakdown([group for group in owners if group.bytes]),
        types=Breakdown([]),
        damage=[],
        unchecked=[],
        room=Room(100_000 * MB, "host"),
    )._replace(**fields)


def hourly(held=None, leaked=None, jobs=(), **fields):
    """As `made_up`, with a list of sizes for each name."""
    held, leaked = held or {}, leaked or {}
    hours = len(next(itertools.chain(held.values(), leaked.values())))
    return [
        made_up(
            hour,
            {name: sizes[hour] for name, sizes in held.items()},
            {name: sizes[hour] for name, sizes in leaked.items()},
            jobs[hour] if jobs else None,
            **fields,
        )
        for hour in range(hours)
    ]


def history_of(censuses):
    history = History()
    for each in censuses:
        history.add(each)
    return history


def report_on(censuses):
    report = Report("leak-watch")
    leak_watch.describe(history_of(censuses), report)
    return report


def warnings(report):
    """Their codes, each with the group that it names."""
    return {(f.code, f.details.get("name")) for f in report.problems.findings if f.severity != "note"}


def notes(report):
    return {finding.code for finding in report.problems.findings if finding.severity == "note"}


def owners(report):
    return {row["name"]: row for row in report.tables["owners"].rows}


def write(path, censuses):
    with history.opened(str(path), to_append=True) as file:
        for each in censuses:
            file.append(each)
