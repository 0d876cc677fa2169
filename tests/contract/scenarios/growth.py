"""Programs that grow, between two cores, under a watch and under a trace."""

import json

from tests.contract.product import record_of
from tests.contract.scenarios.steps import ask, only, settle, snapshot
from tests.support.samples import Sample, gcore
from tests.support.tools import wait_for

SUBJECT = "growth/64/subject"
QUICKLY = ("--for", "100s", "--max-overhead", "100", "--wait", "0.1s")


def diffs(product, folder):
    with Sample(SUBJECT) as other:
        snapshot(product, other.pid, folder / "other")
    with Sample(SUBJECT) as sample:
        snapshot(product, sample.pid, folder / "first")
        gcore(sample.pid, folder / "plain")
        sample.ask("lose 100")
        snapshot(product, sample.pid, folder / "leaked")
        sample.ask("cache 5000")
        snapshot(product, sample.pid, folder / "last")
    olds = {"leak": "first", "cache": "leaked", "same": "last", "plain": "plain", "restarted": "other"}
    commands = [f"{variant}: leak-diff {folder / old}" for variant, old in olds.items()]
    return ask(product, (sample.program, folder / "last"), commands)


def watch(product, folder):
    file = folder / "watch.jsonl"
    with Sample(SUBJECT) as sample:
        for number in range(4):
            for command in ("lose 300", "cache 200"):
                sample.ask(command)
            record = product.record("leak-watch", "-p", sample.pid, "--count", 1, "-o", file)
            if not number:
                yield "first", record
    # Whether memory is running out depends on the host's, and on how fast the samples came.
    yield "growing", only({**record, "summary": {}}, "leak-growing", "steady-growth")
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    room = {"bytes": 10**7, "limit": "cgroup"}
    hourly = [{**line, "taken_at": 3600.0 * (hour + 1), "room": room} for hour, line in enumerate(lines)]
    flat = [{**hourly[0], "taken_at": line["taken_at"]} for line in hourly]
    swelling = [{**line, "rss_bytes": 10**8 * (hour + 1)} for hour, line in enumerate(flat)]
    for variant, samples, end in [
        ("swelling", swelling, ""),
        ("hourly", hourly, ""),
        ("flat", flat, ""),
        ("damaged", [{**flat[0], "run": "0" * 16}, *flat], '{"format": 1, "written'),
    ]:
        file.write_text("".join(f"{json.dumps(line)}\n" for line in samples) + end)
        yield variant, product.record("leak-watch", "--read", file)


def loaded_controller(product, folder):
    """Only a daemon that gdbext knows has counts of its work."""
    with Sample("slurm-2.2.4/slurmctld", "leak", "copies=50") as sample:
        snapshot(product, sample.pid, folder / "old")
        sample.ask("copies 500")
        yield "", product.record("leak-diff", folder / "old", "-p", sample.pid, "--interval", "1h")


def watch_to_the_end(product, folder):
    for variant, every in (("exited", "1h"), ("restarted", "0.5s")):
        with Sample(SUBJECT) as sample:
            file = folder / variant
            watcher = product.start("leak-watch", "--json", "-p", sample.pid, "--every", every, "-o", file)
            wait_for(lambda file=file: file.exists() and file.stat().st_size, "the first sample")
            sample.process.kill() if variant == "exited" else sample.ask("restart")
            record = only(record_of(watcher), f"daemon-{variant}")
        # How many samples there were by then is chance.
        yield variant, {**record, "summary": {"ended": record["summary"]["ended"]}, "tables": {}}


def traces(product, folder):
    with Sample("slurm-2.2.4/slurmctld", "leak", "copies=300", "backfill=20") as sample:
        record = product.record("leak-trace", "node_usage", "--count", 30, *QUICKLY, "-p", sample.pid)
        yield "lost", only(record, "leak-site")
    with Sample("busy", "keep") as sample:
        record = product.record("leak-trace", "history", "--count", 20, *QUICKLY, "-p", sample.pid)
        yield "held", only(record, "holding-site")
    with Sample(SUBJECT) as sample:
        settle(sample.pid)
        yield "idle", product.record("leak-trace", "--size", 200, "--for", "0.1s", "-p", sample.pid)


SCENARIOS = {
    "diff": diffs,
    "diff-slurm": loaded_controller,
    "watch": watch,
    "watch-ends": watch_to_the_end,
    "trace": traces,
}
