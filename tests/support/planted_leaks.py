"""Starting the samples of targets/heap, and asking several things of one in a single gdb."""

import ctypes
import functools

from tests.support.launcher import records
from tests.support.samples import Sample
from tests.support.tools import CACHE, need

LEAKS = ("sessions=7", "rings=4", "chain=30", "strings=5", "big=2", "in_thread=3")
_ADDR_NO_RANDOMIZE = 0x40000


def _fix_addresses(then):
    """In 32 bits, a random layout can make a stale word point into a lost block, and so hide it."""
    ctypes.CDLL(None).personality(_ADDR_NO_RANDOMIZE)
    if then:
        then()


def planted(*switches, build="64", program=None, **popen):
    if build.startswith("glibc-"):
        need(str(CACHE / build.rpartition("-")[0]))
    if build.endswith("32"):
        popen["preexec_fn"] = functools.partial(_fix_addresses, popen.get("preexec_fn"))
    return Sample(program or f"heap/{build}/planted", *switches, **popen)


def records_of(gdbext, target, *commands, first=()):
    """The JSON record of each command. `target` is gdb's own arguments."""
    done = gdbext.batch(*first, *(f"{command} --json" for command in commands), target=target)
    found = records(done.stdout)
    assert len(found) == len(commands), done.stderr
    return found


def by(key, rows):
    return {row[key]: row for row in rows}


def assert_finds_what_was_planted(summary, sample):
    found = summary["leaked_blocks"], summary["leaked_bytes"]
    planted = sample.truth["lost_blocks"], sample.truth["lost_bytes"]
    assert found == planted, f"found {found}, planted {planted}"
