"""The real SEG, with the sample module or a packaged one."""

import os

from tests.contract.scenarios.steps import ask, snapshot
from tests.support.samples import gcore
from tests.support.seg_lab import SEG, STARTED, SegLab, event
from tests.support.tools import wait_for


def _check(product, lab):
    # A snapshot that falls in the microseconds of a poll says so, and asks for another.
    records = (product.record("seg-check", "-p", lab.pid) for _ in range(5))
    return next(each for each in records if "mid-poll" not in {gap["code"] for gap in each["unchecked"]})


def sample_module(product, folder):
    for variant, build, switches in [
        ("healthy", "dwarf", ""),
        ("handles", "dwarf", "keep_handles=5000"),
        ("length", "stripped", "false_length"),
        ("gives-up", "stripped", "give_up"),
        ("strange", "strange", ""),
    ]:
        with SegLab(folder / variant, "lsf") as lab:
            lab.start_sample(build, switches).wait_until_asleep()
            yield variant, _check(product, lab)
    with SegLab(folder / "unread", "lsf") as lab:
        lab.start_sample("stripped", "read_once").wait_until_asleep()
        lab.append(102)
        os.utime(lab.log, (STARTED, STARTED))
        yield "unread", _check(product, lab)
    with SegLab(folder / "full", "lsf") as lab:
        lab.log.write_text(event("lsf", 101, padding=5000))
        lab.start_sample("stripped", "never_grow").wait_until_spinning()
        yield "full", _check(product, lab)


def packaged_module(product, folder):
    for variant, change in {
        "deleted": lambda lab: (lab.log.unlink(), lab.append(102)),
        "truncated": lambda lab: os.truncate(lab.log, 3),
        "rotated": lambda lab: (lab.log.rename(f"{lab.log}-old"), lab.append(102)),
    }.items():
        with SegLab(folder / variant, "fork") as lab:
            lab.start().wait_for_job(101)
            change(lab)
            yield variant, _check(product, lab)
    with SegLab(folder / "future", "fork") as lab:
        lab.start("-t", STARTED * 10)
        wait_for(lab.open_logs, "the log to open")
        yield "future", _check(product, lab)
    with SegLab(folder / "folder", "fork") as lab:
        lab.log.unlink()
        lab.log.mkdir()
        yield "read-error", _check(product, lab.start().wait_until_spinning())
    with SegLab(folder / "index", "lsf") as lab:
        (lab.logs / "lsb.events.1").mkdir()
        yield "bad-index", _check(product, lab.start().wait_until_spinning())


def unusable_log(product, folder):
    with SegLab(folder / "missing", "sge") as lab:
        lab.start().wait_for_job(101)
        lab.log.unlink()
        wait_for(lambda: not lab.open_logs(), "the log to close")
        yield "missing", _check(product, lab)
    with SegLab(folder / "pipe", "fork") as lab:
        lab.log.unlink()
        os.mkfifo(lab.log)
        with open(lab.log, "r+b", buffering=0):
            lab.start()
            wait_for(lab.open_logs, "the log to open")
            yield "pipe", _check(product, lab.wait_until_asleep())
            snapshot(product, lab.pid, folder / "core")
    yield "pipe-stored", product.record("seg-check", "-c", folder / "core")


def plain_core(product, folder):
    with SegLab(folder, "lsf") as lab:
        lab.start_sample("stripped", "give_up").wait_until_asleep()
        core = gcore(lab.pid, folder / "core")
        yield from ask(product, (SEG, core), ["seg-check"])


SCENARIOS = {
    "seg": sample_module,
    "seg-log": packaged_module,
    "seg-unusable": unusable_log,
    "seg-core": plain_core,
}
