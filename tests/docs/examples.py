"""The manual's examples, and the targets that they run on.

A `console` block follows a comment that says where its output comes from:

    <!-- sample: slurm-2.2.4/slurmctld leak copies=660 -->   a sample of targets/, with its switches
    <!-- sample: slurm-14.03.5/slurmctld stepless; crash: end 107 -->   its core, once that line has crashed it
    <!-- scenario: tests.support.seg_lab:deleted_log -->   a context manager: from a folder to a pid or core
    <!-- recorded: Slurm 14.03.5 -->   a real daemon that the tests do not have; only the command is checked

Whatever follows `-p` or `-c` becomes that target. A line `...` stands for any lines.
"""

import contextlib
import importlib
import re
import shlex
from typing import NamedTuple

import pytest

from tests.support.crashing import kernel_core
from tests.support.samples import Sample, allow_cores, built, gcore
from tests.support.tools import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"(?:<!-- (\w+): (.*) -->\n+)?```console\n((?s:.*?))```")
# What differs from run to run: addresses, ids, dates, measurements, paths and bars.
_VARYING = re.compile(
    r"0x[0-9a-f]+|\b[0-9a-f]{12,}\b|\d{4}-\d\d-\d\d[ T\d:]*|[-+]?[\d,.]*\d ?(?:%|[kMGT]?B\b|ms\b|s\b|min\b|h\b|days)"
    r"|\b(?:pid|process|thread|tid|LWP) \d+|(?<![,.\d])\b\d{4,}\b|(?<![\w\]])/[^\s,:;)`]+|[#█▏▎▍▌▋▊▉]+"
)


class Example(NamedTuple):
    page: str
    kind: str
    source: str
    runs: list  # of (arguments, the lines shown)


def _runs(block):
    for run in re.split(r"^(?=\$ |\(gdb\) )", block, flags=re.MULTILINE)[1:]:
        typed, *shown = run.splitlines()
        if typed.startswith(("$ gdbext ", "$ sudo gdbext ")):
            yield shlex.split(typed.partition("gdbext ")[2], comments=True), shown
        elif typed.startswith("(gdb) ") and not typed.startswith("(gdb) source"):
            yield [*shlex.split(typed)[1:], "-p", "PID"], shown


def all_examples():
    return [
        Example(page.name, kind, source, list(_runs(block)))
        for page in PAGES
        for kind, source, block in _BLOCK.findall(page.read_text())
    ]


@contextlib.contextmanager
def target_of(example, folder):
    """A pid, or the path of a core."""
    if example.kind == "scenario":
        module, _, name = example.source.partition(":")
        with getattr(importlib.import_module(module), name)(folder) as target:
            yield target
        return
    start, _, crash = example.source.partition("; crash: ")
    program, *switches = start.split()
    if crash:
        yield kernel_core(built(program), crash, folder / "crash", switches) or pytest.skip(
            "cores go elsewhere"
        )
        return
    with Sample(program, *switches, cwd=folder, preexec_fn=allow_cores) as sample:
        yield sample.pid


def aimed_at(target, arguments, folder):
    for index, word in enumerate(arguments[:-1]):
        if word in ("-p", "-c"):
            needs_core = word == "-c" and isinstance(target, int)
            return [
                *arguments[: index + 1],
                gcore(target, folder / "core") if needs_core else target,
                *arguments[index + 2 :],
            ]
    return arguments


def _steady(text):
    """On one line, as wrapping and column widths vary with the numbers."""
    text = " ".join(text.split())  # a line may break between a number and its unit
    return " ".join(_VARYING.sub(lambda match: "" if match.group()[0] in "#█▏▎▍▌▋▊▉" else "*", text).split())


def first_missing(shown, output):
    """The first stretch of the example that the output does not have in that order, if any."""
    rest = _steady(output)
    for stretch in map(_steady, re.split(r"^\s*\.\.\.$", "\n".join(shown), flags=re.MULTILINE)):
        # Once the kernel's ids have wrapped, they are too short to be told from counts.
        found = re.search(r"(?:\*|\d+)".join(map(re.escape, stretch.split("*"))), rest)
        if not found:
            return stretch
        rest = rest[found.end() :]
    return None
