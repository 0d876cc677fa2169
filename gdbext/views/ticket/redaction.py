"""Making a report safe to post.

The analyses never read scripts, environments or heap strings into a report. What is left to hide is who the
users are, what they called their jobs, and numbers that are really pieces of text.
"""

import contextlib
import copy
import hashlib
import hmac
import os
import re
from typing import Any, Dict, Iterable, List, Match, Optional, Set, Tuple

from gdbext.base.problems import REDACTED, Problems
from gdbext.cdata.memory import Memory
from gdbext.report import Block, Line, Listing, Report, Row, Table

_PEOPLE_KEYS = {"user": "user", "user_id": "user", "uid": "user", "account": "account"}
_FREE_TEXT_KEYS = (
    "job_name",
    "comment",
    "reason",
    "command",
    "script",
    "environment",
    "text",
    "sample",
    "contents",
)
_FIXED_KEYS = ("code", "cause", "function", "file", "module", "expression", "origin", "build_id", "host")
# Names that identify nobody, and that the sentences of a report use as words.
_COMMON_WORD = re.compile(
    "root|slurm|condor|globus|daemon|nobody|default|user|account|job|node|main|test|none"
)
_HOME = re.compile(r"(/(?:home\w*|[Uu]sers)/)([^/\s`'\"),;]+)")
_WORD = re.compile(r"\w(?:[\w.@-]*\w)?")
_UID = re.compile(r"\buid \d+")
_USER = re.compile(r"(?<=\buser )\w+")
_HEX = re.compile(r"\b0x[0-9a-f]{8,16}\b")
_PRINTABLE = re.compile(rb"[ -~]{4}")
_REGULAR_UID = re.compile(r"\d{4,}")
_SHORTEST_NAME = 3
_MOST_PARTS = 9


def site_key() -> bytes:
    """Stable on this host and absent from reports, so that trying likely names does not undo a pseudonym."""
    for path in ("/etc/machine-id", "/var/lib/dbus/machine-id"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            key = file.read().strip()
            if key:
                return key
    installed = os.stat(__file__)
    return f"{os.uname().nodename} {installed.st_ino} {installed.st_mtime_ns}".encode()


def local_users() -> List[Tuple[str, str]]:
    """Their names may be in paths. Not through getpwent: a dead directory server may be why the daemon is stuck."""
    names = [os.environ.get(variable, "") for variable in ("USER", "SUDO_USER")]
    with contextlib.suppress(OSError), open("/etc/passwd", errors="replace") as file:
        entries = [line.split(":") for line in file]
        names += [entry[0] for entry in entries if len(entry) > 2 and _REGULAR_UID.fullmatch(entry[2])]
    return [("user", name) for name in names]


def named_in(problems: Problems) -> List[Tuple[str, str]]:
    """Those whom findings blame, who need have no job."""
    details = (finding.details for finding in problems.findings)
    return [(key, str(each[key])) for each in details for key in ("user", "account") if each.get(key)]


class Redactor:
    def __init__(self, memory: Optional[Memory], people: Iterable[Tuple[str, str]], key: bytes) -> None:
        self._memory = memory
        self._key = key
        self._kinds: Dict[str, str] = {}
        self._labelled: Set[str] = set()  # too short to be replaced, but for where `user` comes before
        for kind, name in people:
            if len(name) >= _SHORTEST_NAME and not name.isdecimal() and not _COMMON_WORD.fullmatch(name):
                self._kinds.setdefault(name, kind)
            elif kind == "user" and not _COMMON_WORD.fullmatch(name):
                self._labelled.add(name)

    def pseudonym(self, kind: str, name: str) -> str:
        message = f"gdbext {kind} {name}".encode("utf-8", "backslashreplace")
        return f"{kind}-{hmac.new(self._key, message, hashlib.sha256).hexdigest()[:8]}"

    def redacted(self, source: Report) -> Report:
        into = copy.copy(source)
        into.problems = Problems()
        into.target, into.summary = self.row(source.target), self.row(source.summary)
        into.tables = {name: self._table(table) for name, table in source.tables.items()}
        into.blocks = [self._block(block) for block in source.blocks]
        into.problems.findings = [
            each._replace(
                message=self.text(each.message), advice=self.text(each.advice), details=self.row(each.details)
            )
            for each in source.problems.findings
        ]
        into.problems.gaps = [
            gap._replace(message=self.text(gap.message), advice=self.text(gap.advice))
            for gap in source.problems.gaps
        ]
        return into

    def without_tables(self, source: Report) -> Report:
        """For a format that shows none of their text. A table may have 100,000 rows."""
        bare = copy.copy(source)
        bare.tables, bare.blocks = {}, [block for block in source.blocks if isinstance(block, Line)]
        into = self.redacted(bare)
        into.tables = source.tables
        return into

    def _block(self, block: Block) -> Block:
        if isinstance(block, Line):
            return block._replace(text=self.text(block.text))
        if isinstance(block, Listing):
            return block._replace(
                title=self.text(block.title), lines=[self.text(line) for line in block.lines]
            )
        return self._table(block) if isinstance(block, Table) else block

    def _table(self, table: Table) -> Table:
        return table._replace(title=self.text(table.title), rows=[self.row(row) for row in table.rows])

    def row(self, row: Row) -> Row:
        is_job = "job_id" in row or row.get("kind") in ("job", "step")
        # A job's name is free text and a thread's reason is our own word, unlike their namesakes.
        kinds = {"name": "job_name"} if is_job else {"reason": "code"} if "tids" in row else {}
        return {key: self._value(kinds.get(key, key), row[key]) for key in row}

    def _value(self, key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return self.row(value)
        if isinstance(value, (list, tuple)):
            return [self._value(key, item) for item in value]
        if value is None or value == "" or key in _FIXED_KEYS:
            return value
        if key in _PEOPLE_KEYS:
            return self.pseudonym(_PEOPLE_KEYS[key], str(value))
        if not isinstance(value, str):
            return value
        return REDACTED if key in _FREE_TEXT_KEYS else self.text(value)

    def text(self, text: str) -> str:
        text = _HOME.sub(lambda match: match.group(1) + self.pseudonym("user", match.group(2)), text)
        text = _UID.sub(lambda match: self.pseudonym("user", match.group()), text)
        text = _USER.sub(
            lambda m: self.pseudonym("user", m.group()) if m.group() in self._labelled else m.group(), text
        )
        return _HEX.sub(self._number, _WORD.sub(self._word, text))

    def _word(self, match: Match[str]) -> str:
        """A name may have dots and dashes of its own, and be joined to more by them, as in `a.smith.log`."""
        parts, done = re.split(r"([.@-])", match.group()), ""
        while parts:
            spans = ("".join(parts[:end]) for end in range(min(len(parts), _MOST_PARTS), 0, -1))
            name = next((span for span in spans if span in self._kinds), None)
            done += self.pseudonym(self._kinds[name], name) if name else parts[0]
            del parts[: len(re.split(r"([.@-])", name)) if name else 1]
        return done

    def _number(self, match: Match[str]) -> str:
        """A pointer or size that a string has overrun spells a piece of that string."""
        number = int(match.group(), 16)
        is_address = self._memory is None or self._memory.region_at(number)
        return (
            REDACTED if _PRINTABLE.search(number.to_bytes(8, "little")) and not is_address else match.group()
        )
