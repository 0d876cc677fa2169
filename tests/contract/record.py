"""Records what a release promises: `python -m tests.contract.record COMMIT`."""

import argparse
import collections
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.contract import codes, interface, pins, scenarios, shapes
from tests.contract.product import Product
from tests.support.tools import ROOT


def _json_files(product, rounds):
    records = collections.defaultdict(list)
    for number in range(1, rounds + 1):
        for name in scenarios.ALL:
            print(f"round {number} of {rounds}: {name}", file=sys.stderr)
            with tempfile.TemporaryDirectory() as folder:
                for key, record in scenarios.run(name, product, Path(folder)).items():
                    records[key].append(record)
    files, unsteady = collections.defaultdict(dict), []
    for (name, command, variant), each in records.items():
        try:
            files[f"json/{command}"][f"{name}:{variant}".rstrip(":")] = shapes.facts_of(each)
        except AssertionError as failure:
            unsteady.append(f"{name} {command} {variant}: {failure}")
    if unsteady:
        sys.exit("\n".join(unsteady))
    return files


def _widened(files):
    """A time that is 0 in one run and 0.3 in another is a number in both."""
    facts = (fact for runs in files.values() for facts in runs.values() for fact in facts)
    times = {match[1] for match in (re.search(r"(\.\w+_seconds): number$", fact) for fact in facts) if match}

    def widen(fact):
        path, _, kind = fact.partition(": ")
        return f"{path}: number" if kind == "integer" and path.endswith(tuple(times)) else fact

    return {name: {run: set(map(widen, runs[run])) for run in runs} for name, runs in files.items()}


def _files(product, rounds):
    files = _widened(_json_files(product, rounds))
    raised = shapes.codes_in(fact for runs in files.values() for facts in runs.values() for fact in facts)
    files.update({name: describe(product) for name, describe in interface.PARTS.items()})
    files["codes"] = {"raised": raised, "only-listed": codes.listed(product, files["shell"]) - raised}
    return files


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--rounds", type=int, default=3, help="what differs between rounds is not pinned")
    options = parser.parse_args()
    commit = subprocess.check_output(
        ["git", "-C", ROOT, "rev-parse", f"{options.commit}^{{commit}}"], text=True
    )
    with tempfile.TemporaryDirectory() as folder:
        product = Product.released(commit.strip(), Path(folder))
        release = pins.RELEASES / product.shell("--version").stdout.split()[1]
        if release.exists() and pins.commit_of(release.name) != commit.strip():
            sys.exit(f"{release.name} was released from another commit. Raise the version first.")
        files = _files(product, options.rounds)
    shutil.rmtree(release, ignore_errors=True)
    (release / "json").mkdir(parents=True)
    (release / "commit.txt").write_text(commit)
    for name, facts_by_subject in files.items():
        (release / f"{name}.txt").write_text(pins.to_text(facts_by_subject))


if __name__ == "__main__":
    main()
