"""What sentry costs beside a real controller, and how fleet's folding grows."""

import contextlib
import json
import time

from tests.bench._timing import best_of, compare, show
from tests.support import slurm_faults as faults
from tests.support.cgroups import resident_bytes
from tests.support.launcher import Gdbext
from tests.support.samples import Sample
from tests.support.sentries import Sentry
from tests.support.slurm_load import Clients, cpu_seconds

SECONDS = 60


def _cost(sentries):
    time.sleep(4)
    before = {
        what: (cpu_seconds(each.process.pid), resident_bytes(each.process.pid))
        for what, each in sentries.items()
    }
    time.sleep(SECONDS)
    for what, each in sentries.items():
        seconds, memory = cpu_seconds(each.process.pid), resident_bytes(each.process.pid)
        compare(
            f"{what}: its CPU time over 0.5% of a core",
            (seconds - before[what][0]) / SECONDS / 0.005,
            at_most=1,
        )
        compare(f"its {memory / 1e6:.0f} MB over 40 MB", memory / 40e6, at_most=1)
        compare("over its memory at the start", memory / before[what][1], at_most=1.05)


def _sentry(folder):
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(faults.piped_log())
        settings = [f"SlurmctldLogFile={log[0]}", "MessageTimeout=100"]
        lab = stack.enter_context(faults.cluster(settings=settings, accounting=False))
        crowd, idle = map(
            stack.enter_context, (Sample("safety/sleepers", "threads=2000"), Sample("faults/64/hangs"))
        )
        sentry, beside_crowd, hurried = (
            stack.enter_context(
                Sentry(pid, folder / str(pid), "--textfile", folder / f"{pid}.prom", every=every)
            )
            for pid, every in ((lab.pid, "2s"), (crowd.pid, "2s"), (idle.pid, "0.1s"))
        )
        time.sleep(2)
        early = resident_bytes(hurried.process.pid)
        with Clients(lab, 1):
            _cost({"a busy slurmctld": sentry, "2,000 threads": beside_crowd})
        compare(
            "memory after 600 turns, over that after 20",
            resident_bytes(hurried.process.pid) / early,
            at_most=1.05,
        )
        started = time.monotonic()
        with faults.blocked_log(lab, *log):
            sentry.incident()
            compare(
                "the time until a hang is on disk, over 30 s", (time.monotonic() - started) / 30, at_most=1
            )


def _fleet(folder):
    with Sample("faults/64/hangs") as idle, Sample("faults/64/hangs", "deadlock") as stuck:
        clean, bad = (Gdbext()("triage", "--no-watch", "-p", each.pid).record for each in (idle, stuck))
    times = {}
    for count in (2_500, 10_000):
        (folder / str(count)).mkdir()
        for number in range(count):
            record = clean if number % 50 else bad
            record["target"]["host"] = f"node{number:05}"
            (folder / f"{count}/{number}.json").write_text(json.dumps(record))
        times[count] = best_of(
            Gdbext().command_line("fleet", "--read", folder / str(count)), env=Gdbext().environment()
        )
        show(f"fleet --read, {count:,} reports", times[count])
    compare(
        "time for 4 times the reports, over 4 times the time", times[10_000] / times[2_500] / 4, at_most=1.2
    )


def run(folder):
    _sentry(folder)
    _fleet(folder)
