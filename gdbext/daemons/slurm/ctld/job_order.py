"""slurm-jobs --sort"""

import math
from typing import Any, Dict, List, Sequence, Tuple

from gdbext.base import words
from gdbext.base.errors import UsageError
from gdbext.daemons.slurm.common import typed_ids
from gdbext.daemons.slurm.common.typed_ids import Typed
from gdbext.daemons.slurm.ctld.job_columns import Columns

# By what --sort takes: the columns, and whether the greatest come first. The letters are squeue's.
_ORDERS: Dict[str, Tuple[Sequence[str], bool]] = {
    **{word: ((word,), False) for word in ("name", "account", "reason", "user", "partition")},
    "id": (("shown_id",), False),
    "state": (("kind",), False),
    "age": (("submitted_at",), False),
    "size": (("node_count", "cpus"), True),
    "nodes": (("node_count",), True),
    "cpus": (("cpus",), True),
    "priority": (("priority",), True),
    "time": (("time_used_seconds",), True),
    "end": (("ends_at",), False),
}
_LETTERS = {
    "i": "shown_id",
    "A": "job_id",
    "j": "name",
    "a": "account",
    "r": "reason",
    "u": "user",
    "P": "partition",
    "t": "kind",
    "T": "kind",
    "V": "submitted_at",
    "S": "started_at",
    "e": "ends_at",
    "N": "nodes",
    "D": "node_count",
    "C": "cpus",
    "p": "priority",
    "Q": "priority",
    "M": "time_used_seconds",
    "l": "time_limit_seconds",
    "L": "time_left",
}


def parse(typed: Typed) -> List[Tuple[str, bool]]:
    """Each column, and whether it descends."""
    orders: List[Tuple[str, bool]] = []
    for word in typed_ids.names(typed):
        name, is_reversed = word.lstrip("+-"), word.startswith("-")
        if name in _LETTERS:
            orders.append((_LETTERS[name], is_reversed))
        elif name.lower() in _ORDERS:
            keys, is_descending = _ORDERS[name.lower()]
            orders += [(key, is_descending != is_reversed) for key in keys]
        else:
            advice = f"{words.nearest(name, _ORDERS)}It takes {', '.join(_ORDERS)}, or squeue's {' '.join(_LETTERS)}."
            raise UsageError(f"jobs cannot be sorted by `{name}`", advice)
    return orders


def sort(rows: Sequence[int], columns: Columns, orders: List[Tuple[str, bool]]) -> Sequence[int]:
    """Those that have no such value come last either way."""
    for key, is_descending in reversed(orders):
        values = _values(columns, key)
        known = [row for row in rows if values[row] is not None]
        known.sort(key=values.__getitem__, reverse=is_descending)
        rows = known + [row for row in rows if values[row] is None]
    return rows


def _values(columns: Columns, key: str) -> List[Any]:
    if key == "kind":
        return [kind.squeue_state for kind in columns[key]]
    if key == "time_limit_seconds":
        return [math.inf if limit is None else limit for limit in columns[key]]
    if key == "time_left":
        pairs = zip(_values(columns, "time_limit_seconds"), columns["time_used_seconds"])
        return [limit - (used or 0) for limit, used in pairs]
    if key == "shown_id":  # the tasks that still share a record come after the others of their array
        names = "job_id", "array_job_id", "array_task_id", "het_job_id", "het_job_offset"
        return [
            (leader, offset) if leader else (array or number, math.inf if task is None else task)
            for number, array, task, leader, offset in zip(*map(columns.__getitem__, names))
        ]
    return columns[key]
