"""Descriptors, threads and mappings, against the kernel's own counts and real limits."""

import os
import re
from pathlib import Path

import pytest

from tests.support.cases import case
from tests.support.cgroups import PidsCgroup

LEAKS = [
    (
        "resources",
        "descriptors",
        "resource-exhausted",
        r"out of descriptors: 64 of the 64 .* 60 sockets that the peer has closed",
    ),
    (
        "resources",
        "threads",
        "threads-never-joined",
        r"2\d\d threads of `request_thread` never joined, with [12].\d GB",
    ),
    ("resources", "mappings", "mapping-leak", r"[5-9]\d.\d MB of anonymous memory outside malloc"),
    ("resources", "child-stacks", "mapping-leak", "to which nothing points"),
    ("resources", "closed-sockets", "descriptor-leak", "sockets that the peer has closed"),
]
TWINS = [
    *(("resources", f"{mode}-ok") for mode in ("descriptors", "threads", "mappings")),
    ("resources", "child-stacks-ok"),
]


def amounts(rows):
    return {row["name"]: row["amount"] for row in rows}


@pytest.mark.parametrize("build", ["gcc-debug", "clang-plain"])
@pytest.mark.parametrize(("program", "mode", "code", "pattern"), LEAKS)
def test_triage_and_leak_scan_say_what_is_lost(system_gdbext, program, mode, code, pattern, build):
    with case(program, mode, build) as sample:
        if mode == "descriptors":
            system_gdbext("doctor")  # a connection that has only just closed may be about to be
        for command in (["leak-scan"], ["triage", "--watch", "0.3"]):
            assert re.search(pattern, system_gdbext(*command, "-p", sample.pid).finding(code)["message"])


@pytest.mark.parametrize("build", ["gcc-debug", "clang-stripped"])
@pytest.mark.parametrize(("program", "mode"), TWINS)
def test_a_tidy_twin_is_clean(system_gdbext, program, mode, build):
    with case(program, mode, build) as sample:
        assert system_gdbext("triage", "-p", sample.pid).status == "clean"


def test_threads_never_joined_in_32_bits(system_gdbext):
    with case("resources", "threads", "gcc-32") as sample:
        assert (
            "request_thread"
            in system_gdbext("leak-scan", "-p", sample.pid).finding("threads-never-joined")["message"]
        )


def test_the_counts_are_the_kernels(system_gdbext):
    with case("resources", "many-threads") as sample:
        found = amounts(system_gdbext("leak-scan", "-p", sample.pid).tables["resources"])
        folder = Path(f"/proc/{sample.pid}")
        theirs = (
            len(os.listdir(folder / "fd")),
            len(os.listdir(folder / "task")),
            len((folder / "maps").read_text().splitlines()),
        )
    assert (found["descriptors"], found["threads"], found["mappings"]) == theirs


def test_threads_at_the_limit_of_a_cgroup(system_gdbext):
    with PidsCgroup() as cgroup:
        cgroup.limit_to(20)
        with case("resources", "many-threads", preexec_fn=cgroup.join) as sample:
            finding = system_gdbext("triage", "-p", sample.pid).finding("resource-exhausted")
    assert (finding["resource"], finding["amount"], "pids.max" in finding["message"]) == ("threads", 20, True)


def test_mappings_at_the_limit_of_the_host(system_gdbext):
    limit = int(Path("/proc/sys/vm/max_map_count").read_text())
    if limit > 100_000:
        pytest.skip("this host allows too many")
    with case("resources", "many-mappings") as sample:
        finding = system_gdbext("leak-scan", "-p", sample.pid).finding("resource-exhausted")
    assert (finding["resource"], finding["limit"]) == ("mappings", limit)


@pytest.mark.parametrize(
    ("program", "mode", "name"),
    [
        ("resources", "threads", "threads never joined"),
        ("resources", "child-stacks", "lost mappings"),
        ("resources", "closed-sockets", "unused descriptors"),
        ("resources", "threads-ok", None),
    ],
)
def test_leak_watch_and_leak_diff_follow_them(system_gdbext, tmp_path, program, mode, name):
    with case(program, mode) as sample:
        system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "old")
        watch = system_gdbext("leak-watch", "-p", sample.pid, "--every", "0.5s", "--count", 4)
        diff = system_gdbext("leak-diff", tmp_path / "old", "-p", sample.pid)
    for result in (watch, diff):
        grown = [
            each["name"]
            for each in result.findings
            if each["code"] == "resource-growth" and each["severity"] == "warning"
        ]
        assert grown == [name] * bool(name)


def test_leak_watch_tells_of_a_limit_that_has_stopped_the_growth(system_gdbext):
    with case("resources", "descriptors") as sample:
        assert (
            "resource-exhausted"
            in system_gdbext("leak-watch", "-p", sample.pid, "--every", "0.1s", "--count", 2).codes
        )
