"""The program with a known heap."""

import os
from pathlib import Path

from tests.contract.scenarios.steps import ask, on_snapshot, only, settle, snapshot
from tests.support.samples import Sample
from tests.support.tools import need

LEAKS = "sessions=7 rings=4 chain=30 strings=5 big=2 in_thread=3"
WHOLE = ("heap-summary", "leak-scan", "heap-owners")


def truncated(product, folder):
    core = folder / "core"
    with Sample("heap/64/planted", "threads=0") as sample:
        settle(sample.pid)
        snapshot(product, sample.pid, core)
    os.truncate(core, core.stat().st_size // 2)
    # What else is missing depends on where the cut falls.
    record = product.record("leak-scan", "-c", core)
    yield "", {**only(record, "core-truncated"), "status": record["status"], "summary": {}, "tables": {}}


def other_allocator(product, folder):
    library = need(next(map(str, Path("/usr/lib").glob("x86_64*/libjemalloc.so.2")), "libjemalloc.so.2"))
    with Sample("heap/64/planted", env={**os.environ, "LD_PRELOAD": library}) as sample:
        yield from ask(product, ("-p", sample.pid), WHOLE)


def before_the_first_malloc(product, folder):
    with Sample("heap/64/planted") as sample:
        return ask(product, [sample.program], WHOLE, ["break main", "run"])


def through_the_launcher(product, folder):
    with Sample("heap/64/planted", *LEAKS.split()) as sample:
        settle(sample.pid)
        yield "", snapshot(product, sample.pid, folder / "core")
        yield "stream", product.record("snapshot", "-p", sample.pid, "-o", folder / "streamed", "--stream")
        yield "pid", product.record("leak-scan", "-p", sample.pid)
        yield "attach", product.record("leak-scan", "--pid", sample.pid, "--attach")
    yield "core", product.record("leak-scan", "-c", folder / "core", "-e", sample.program, "--limit", 1)


SCENARIOS = {
    "heap": on_snapshot(
        "heap/64/planted containers",
        *WHOLE,
        "path: heap-owners sessions --min-size 1 --depth 2",
        "used: heap-why sessions[0]",
        "inside: heap-why inside",
        "freed: heap-why dangling",
        "global: heap-why &queue",
        "nowhere: heap-why 0x1008",
        "array: leak-walk sessions",
        "struct: leak-walk queue",
        "triage --no-redact",
    ),
    "heap-leak": on_snapshot(
        f"heap/64/planted {LEAKS}",
        *WHOLE,
        "tolerated: leak-scan --tolerate 1GB",
        "heap-why {lost_session}",
        "leak-walk sessions",
        "triage",
    ),
    "heap-stripped": on_snapshot(f"heap/stripped/planted {LEAKS}", *WHOLE),
    "heap-overflow": on_snapshot("heap/64/planted overflow", *WHOLE, "heap-why {victim}"),
    "heap-double-free": on_snapshot("heap/64/planted double_free", "leak-scan"),
    "heap-truncated": truncated,
    "heap-jemalloc": other_allocator,
    "heap-none": before_the_first_malloc,
    "launcher": through_the_launcher,
}
