"""A long table as JSON, encoded by column: json.dumps spends most of its time on keys that every row repeats."""

import contextlib
import itertools
import json
import operator
from typing import Any, List

from gdbext.report import Row

_BATCH = 1000  # rows that fit the processor's cache


def encode(rows: List[Row]) -> str:
    batches = (_batch(rows[first : first + _BATCH]) for first in range(0, len(rows), _BATCH))
    return f"[{', '.join(batches)}]"


def _batch(rows: List[Row]) -> str:
    if len(set(map(len, rows))) == 1:
        with contextlib.suppress(KeyError):
            return _with_same_keys(rows)
    return json.dumps(rows, check_circular=False)[1:-1]


def _with_same_keys(rows: List[Row]) -> str:
    members, varying = [], []
    for key, first in rows[0].items():
        column = list(map(operator.itemgetter(key), rows))
        if all(map(operator.is_, column, itertools.repeat(first))):
            members.append(f"{json.dumps(key)}: {json.dumps(first)}".replace("%", "%%"))
        else:
            members.append(json.dumps(key).replace("%", "%%") + ": %s")
            varying.append(_cells(column))
    template = "{" + ", ".join(members) + "}"
    return ", ".join(map(template.__mod__, zip(*varying) if varying else [()] * len(rows)))


def _cells(column: List[Any]) -> List[str]:
    # JSON has no bare line breaks, so there are more of them only if some cell has several items.
    cells = json.dumps(column, separators=("\n", ": "), check_circular=False)[1:-1].split("\n")
    return cells if len(cells) == len(column) else list(map(json.dumps, column))
