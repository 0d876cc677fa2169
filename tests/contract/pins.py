"""The recorded files, one folder for each release.

A file gives facts about subjects, such as the keys of a command's runs. Each block names some subjects
after `@`, and then the facts that hold of just those, so that no fact is written twice.
"""

import collections
import textwrap
from pathlib import Path

RELEASES = Path(__file__).with_name("releases")


def releases():
    return sorted(folder.name for folder in RELEASES.iterdir())


def commit_of(release):
    return (RELEASES / release / "commit.txt").read_text().strip()


def to_text(facts_by_subject):
    blocks = collections.defaultdict(list)
    for fact in sorted(set().union(*facts_by_subject.values())):
        blocks[tuple(sorted(name for name, facts in facts_by_subject.items() if fact in facts))].append(fact)
    paragraphs = []
    for subjects in sorted(blocks, key=lambda subjects: (-len(subjects), subjects)):
        heading = textwrap.wrap(" ".join(subjects), 108, break_on_hyphens=False, break_long_words=False)
        paragraphs.append("\n".join([*(f"@ {line}" for line in heading), *blocks[subjects], ""]))
    return "\n".join(paragraphs)


def from_text(text):
    facts_by_subject = collections.defaultdict(set)
    for paragraph in text.split("\n\n"):
        lines = paragraph.splitlines()
        for subject in (name for line in lines if line.startswith("@ ") for name in line.split()[1:]):
            facts_by_subject[subject].update(line for line in lines if not line.startswith("@ "))
    return dict(facts_by_subject)


def read(release, name):
    return from_text((RELEASES / release / f"{name}.txt").read_text())


def runs(release):
    """The facts of every run, by (scenario, command, variant)."""
    found = {}
    for path in (RELEASES / release / "json").iterdir():
        for subject, facts in from_text(path.read_text()).items():
            scenario, _, variant = subject.partition(":")
            found[scenario, path.stem, variant] = facts
    return found


def lost(pinned, current):
    """The pinned facts that no longer hold. New ones are welcome."""
    return sorted(f"{name}: {fact}" for name in pinned for fact in pinned[name] - current.get(name, set()))
