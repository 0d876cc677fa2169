"""What it costs to compare and to watch a real slurmctld with 100,000 jobs, against plain leak scans."""

from tests.bench._timing import best_of, compare, show
from tests.support.launcher import Gdbext
from tests.support.slurm_lab import SlurmLab


def run(folder):
    gdbext, old, new, samples = Gdbext(), folder / "old", folder / "new", folder / "watch.jsonl"

    def seconds(*arguments):
        return best_of(gdbext.command_line(*arguments), env=gdbext.environment())

    with SlurmLab(folder / "lab", slurmd=False) as lab:
        lab.hold_many_jobs(90_000)
        gdbext("snapshot", "-p", lab.pid, "-o", old)
        lab.hold_many_jobs(10_000)
        gdbext("snapshot", "-p", lab.pid, "-o", new)
        watch = ("leak-watch", "-p", lab.pid, "--every", "0.01", "-o", samples, "--count")
        gdbext(*watch, 3)  # fewer than four samples are incomplete
        sample, live_scan = seconds(*watch, 1), seconds("leak-scan", "-p", lab.pid)
    scans = seconds("leak-scan", "-c", old) + seconds("leak-scan", "-c", new)
    diff = seconds("leak-diff", old, "-c", new)
    show("leak-scan of both snapshots", scans)
    show("leak-diff of them", diff)
    compare("leak-diff over the two scans", diff / scans)
    show("leak-scan -p", live_scan)
    show("one sample of leak-watch", sample)
    compare("a sample over the scan", sample / live_scan)
    line_bytes = len(samples.read_bytes().splitlines()[-1])
    compare(
        f"a snapshot on disk over a sample's {line_bytes:,} bytes", new.stat().st_blocks * 512 / line_bytes
    )
