"""What a release wrote opens today, with the figures that the release itself gives for it."""

import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.contract import pins, shapes
from tests.contract.product import Product
from tests.contract.scenarios.steps import settle, snapshot
from tests.support.samples import Sample, built

COMMANDS = (
    *("slurm-nodes", "slurm-jobs --steps", "slurm-gres", "slurm-allocs", "slurm-bitmap idle_node_bitmap"),
    *("leak-walk node_usage", "heap-summary", "leak-scan", "heap-owners"),
)


class Stored(NamedTuple):
    release: Product
    sample: Sample
    folder: Path


@pytest.fixture(scope="module", params=pins.releases())
def stored(request, tmp_path_factory):
    """Two snapshots and a watch file of a leaking controller, whose program only the snapshots still hold."""
    folder = tmp_path_factory.mktemp("stored")
    release = Product.released(pins.commit_of(request.param), folder)
    assert str(release.root) in release.shell("gdbinit").stdout, "the checkout stands in for the release"
    installed = shutil.copytree(built("slurm-14.03.5/slurmctld").parent, folder / "sbin")
    with Sample(installed / "slurmctld", "leak", "copies=50") as sample:
        settle(sample.pid)
        (installed / "slurmctld").unlink()
        snapshot(release, sample.pid, folder / "old.core")
        for _ in range(4):
            sample.ask("copies 200")
            release.record("leak-watch", "-p", sample.pid, "--count", 1, "-o", folder / "watch.jsonl")
        snapshot(release, sample.pid, folder / "new.core")
        yield Stored(release, sample, folder)


def figures(record):
    """Messages and advice may be reworded, and findings may be added."""
    found = {f"{each['code']} {each.get('name', '')}": each["severity"] for each in record["findings"]}
    return {**{key: record[key] for key in ("target", "status", "summary", "tables")}, "findings": found}


def assert_same_figures(stored, current, *line):
    then, now = (product.record(*line) for product in (stored.release, current))
    assert not then["unchecked"] and not now["unchecked"]
    assert not list(shapes.differences(figures(then), figures(now)))
    return now


@pytest.mark.parametrize("command", COMMANDS)
def test_a_snapshot_gives_the_same_figures(stored, current, command):
    assert assert_same_figures(stored, current, *command.split(), "-c", stored.folder / "new.core")["summary"]


def test_two_snapshots_give_the_same_growth(stored, current):
    line = ("leak-diff", stored.folder / "old.core", "-c", stored.folder / "new.core")
    summary = assert_same_figures(stored, current, *line)["summary"]
    # Only the notes say these.
    assert summary["same_run"] and summary["new"]["rss_bytes"]


def test_a_snapshot_is_compared_with_one_of_today(stored, current):
    summary = current.record("leak-diff", stored.folder / "old.core", "-p", stored.sample.pid)["summary"]
    assert summary["same_run"] and summary["change"]["leaked_bytes"] > 0


def test_a_watch_file_gives_the_same_figures(stored, current):
    record = assert_same_figures(stored, current, "leak-watch", "--read", stored.folder / "watch.jsonl")
    assert record["summary"]["samples"] == 4


def test_a_watch_goes_on_from_the_file(stored, current, tmp_path):
    file = Path(shutil.copy(stored.folder / "watch.jsonl", tmp_path))
    before, first = file.read_bytes(), stored.release.record("leak-watch", "--read", file)["summary"]["old"]
    stored.sample.ask("copies 200")
    record = current.record("leak-watch", "-p", stored.sample.pid, "--count", 1, "-o", file)
    assert record["summary"]["samples"] == 5
    assert not list(shapes.differences(first, record["summary"]["old"]))
    assert "leak-growing" in {finding["code"] for finding in record["findings"]}
    assert file.read_bytes().startswith(before) and file.read_bytes().count(b"\n") == 5
