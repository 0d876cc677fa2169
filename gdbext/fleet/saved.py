"""Reports that pdsh, Ansible, a loop of ssh or `fleet --save` has left in files."""

import collections
import contextlib
import itertools
import json
import os
import re
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from gdbext.base import console, units
from gdbext.base.errors import UsageError
from gdbext.daemons.slurm.common import hostlist
from gdbext.fleet import outcomes
from gdbext.fleet.outcomes import FAILED, UNREACHABLE, Outcome
from gdbext.render import records
from gdbext.snapshot.capture import STREAMED

_LARGEST = 1 << 30
_NODES = r"(?:[\w.-]|\[[-\d,]+\]|,(?=\w))+"
_START = re.compile(
    r"^(?:(?P<label>[\w.-]+): )?[ \t]*(?=\{)"
    rf"|^-{{15}}\r?\n(?P<heading>{_NODES})(?: \(\d+\))?\r?\n-{{15}}"  # of `clush -b` and dshbak
    rf"|^(?:pdsh@\S+: |clush: )?(?P<speakers>{_NODES})(?: \(\d+\))?: (?P<said>.+)",
    re.MULTILINE,
)
_SSH_HOST = re.compile(r"\bhost(?:name)? ([\w.-]+)")
_NOT_REPORTS = (".core", ".html", ".prom")
_SUFFIX = re.compile(r"\.(json|jsonl|txt|out|log)$", re.IGNORECASE)
_DAMAGED = "its report is cut short or damaged"
_DECODER = json.JSONDecoder()


class _Found(NamedTuple):
    label: Optional[str]  # that pdsh or clush put before it
    host: Optional[str]
    file: str
    outcome: Outcome


def read(places: Sequence[str]) -> List[Tuple[str, Outcome]]:
    paths = list(dict.fromkeys(path for place in places for path in _paths(place)))
    found: List[_Found] = []
    for number, path in enumerate(paths):
        if not number % 100:
            console.progress(f"{number:,} of {units.plural(len(paths), 'file')}")
        found += _of_file(path)
    console.progress(None)
    if not found:
        raise UsageError(f"there are no reports in {units.listed(places)}", "Save them with --json.")
    return _named(found)


def _paths(place: str) -> Iterator[str]:
    if not os.path.exists(place):
        raise UsageError(f"there is no {place}")
    if not os.path.isdir(place):
        yield place
    for folder, folders, names in os.walk(place):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        every = set(names)
        for name in sorted(names):
            is_beside_record = name.endswith(".txt") and f"{name[: -len('.txt')]}.json" in every
            path = os.path.join(folder, name)
            if not (
                name.startswith(".") or name.endswith(_NOT_REPORTS) or is_beside_record
            ) and os.path.isfile(path):
                yield path


def _of_file(path: str) -> List[_Found]:
    name = _SUFFIX.sub("", os.path.basename(path))
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        return [_Found(None, None, name, outcomes.without_report(FAILED, name, f"{path}: {error.strerror}"))]
    if len(data) > _LARGEST:
        raise UsageError(f"{path} is over {units.size(_LARGEST)}, so it is no report")
    text = data.decode(json.detect_encoding(data), "replace")
    found = [_Found(label, host, name, outcome) for label, host, outcome in _in_text(text, name)]
    if found:
        return found
    first = next(iter(text.strip().splitlines()), "")
    said = (
        "its file holds no report of gdbext's"
        if first.startswith(("{", "["))
        else first or "its file is empty"
    )
    return [_Found(None, None, name, outcomes.without_report(FAILED, name, said))]


def _in_text(text: str, name: str) -> Iterator[Tuple[Optional[str], Optional[str], Outcome]]:
    """Records, among whatever else the nodes printed. A node that spoke and gave none has failed."""
    said: Dict[str, str] = {}
    failures: List[str] = []  # of a plain loop, which names no node
    below: Sequence[Optional[str]] = [None]
    answered, position = set(), 0
    for match in _START.finditer(text):
        label, heading, speakers, words = match.groups()
        start = match.end()
        if start < position:
            continue
        if heading:
            below = _expanded(heading)
            said.update({node: "it gave no report" for node in _expanded(heading) if node not in said})
        elif speakers in ("ssh", "gdbext"):
            failures += [words.strip()] * (words.strip() != STREAMED and not words.startswith("wrote "))
        elif speakers:
            said.update({node: words.strip() for node in _expanded(speakers) if node not in said})
        else:
            values, position = _at(text, start, label or name)
            for node, (host, outcome) in itertools.product([label] if label else below, values):
                answered.add(node)
                yield node, host, outcome
    if answered - {None}:
        for node in said.keys() - answered:
            yield node, None, outcomes.without_report(FAILED, node, said[node])
    elif answered:
        for number, words in enumerate(failures, 1):
            named = _SSH_HOST.search(words)
            node = named.group(1) if named else f"{name}-failure{number}"
            yield node, None, outcomes.without_report(UNREACHABLE if named else FAILED, node, words)


def _expanded(nodes: str) -> List[str]:
    with contextlib.suppress(UsageError):
        return hostlist.expand(nodes)
    return [nodes]


def _at(text: str, start: int, name: str) -> Tuple[List[Tuple[Optional[str], Outcome]], int]:
    """What the JSON there holds, and where it ends."""
    line = text[start : text.find("\n", start) % (len(text) + 1)]
    try:
        value, end = _DECODER.raw_decode(text, start) if line.strip() == "{" else _of_line(line, start)
        return list(_of_value(value, name)), end
    except (ValueError, RecursionError):
        return [(None, outcomes.without_report(FAILED, name, _DAMAGED))], start


def _of_line(line: str, start: int) -> Tuple[Any, int]:
    """Apart from the rest, as the decoder counts all the lines before an error."""
    return json.loads(line), start + len(line)


def _of_value(value: Any, name: str) -> Iterator[Tuple[Optional[str], Outcome]]:
    if records.is_record(value):
        host = value["target"].get("host")
        yield host if isinstance(host, str) else None, outcomes.of_record(value)
    elif "stdout" in value or "unreachable" in value:  # of `ansible --tree`
        inner = [each[1:] for each in _in_text(str(value.get("stdout")), name)]
        verdict, said = (
            UNREACHABLE if value.get("unreachable") else FAILED,
            value.get("stderr") or value.get("msg"),
        )
        yield from inner or [(None, outcomes.without_report(verdict, name, str(said)))]


def _named(found: List[_Found]) -> List[Tuple[str, Outcome]]:
    """By its label, its host or its file: the first that is its alone."""
    hosts = collections.Counter(each.host for each in found)
    files = collections.Counter(each.file for each in found)
    short = collections.Counter(host.partition(".")[0] for host in hosts if host)

    def name(each: _Found) -> str:
        if each.label or not each.host or (hosts[each.host] > 1 and files[each.file] == 1):
            return each.label or each.file
        first = each.host.partition(".")[0]
        return each.host if short[first] > 1 or re.fullmatch(r"[\d.]+", each.host) else first

    # A file that was joined twice counts once.
    return list({(name(each), *each.outcome[:2]): (name(each), each.outcome) for each in found}.values())
