"""The programs that crash and hang."""

import os
import signal

from tests.contract.scenarios.steps import ask, on_crash, on_snapshot, run_to_crash, settle, snapshot
from tests.support.samples import Sample, built
from tests.support.tools import wait_for

CRASHES = (
    *("chain", "argument", "callback", "link", "stale", "divide", "overflow", "readonly", "overrun", "twice"),
    *("unchecked", "exhausted", "corrupt", "smash", "assertion", "abort", "raised", "trap", "index"),
    *("fortify", "truncated", "exiting", "mutex", "recurse"),
)
HANGS = {
    "idle": "",
    "deadlock": "deadlock waiters=3",
    "abandon": "abandon waiters=2",
    "forget": "forget waiters=2",
    "pipe": "pipe waiters=2",
    "shared": "shared",
    "full": "full",
    "dead": "dead",
    "stopped": "stopped",
    "deep": "deep waiters=1",
}


def crashes(sample, *faults):
    def scenario(product, folder):
        lines = [line for fault in faults for line in (run_to_crash(folder, fault), "crash-explain --json")]
        return zip(faults, product.records([built(f"faults/{sample}")], *lines))

    return scenario


def hangs(product, folder):
    for variant, switches in HANGS.items():
        with Sample("faults/64/hangs", *switches.split()) as sample:
            settle(sample.pid)
            yield variant, product.record("hang-explain", "-p", sample.pid, "--watch", "0.3")


def loops(product, folder):
    for variant, *more in (("cycle", "waiters=1"), ("retry",)):
        with Sample("faults/64/hangs", variant, *more) as sample:
            settle(sample.pid, running=1)
            snapshot(product, sample.pid, folder / variant)
        yield from ask(product, (sample.program, folder / variant), [f"{variant}: hang-explain"])


def signalled(product, folder):
    with Sample("faults/64/hangs") as sample:
        settle(sample.pid)
        os.kill(sample.pid, signal.SIGSTOP)
        wait_for(lambda: sample.state() == "T", "the stop")
        yield "", product.record("hang-explain", "-p", sample.pid)
    with Sample("faults/64/hangs") as sample:
        settle(sample.pid)
        first = [f"shell kill -ABRT {sample.pid}", "continue"]
        yield from ask(product, ("-p", sample.pid), ["crash-explain"], first)


SCENARIOS = {
    "crash": crashes("64/crashes", *CRASHES),
    "crash-stripped": crashes("stripped/crashes", "chain"),
    "throw": crashes("64/throws", "range", "memory"),
    "crash-others": on_crash("faults/64/crashes", "chain", "hang-explain --no-watch", "triage"),
    "hang": hangs,
    "hang-core": on_snapshot("faults/64/hangs deadlock waiters=3", "hang-explain", "triage"),
    "loop": loops,
    "signal": signalled,
}
