"""One value of a table, as people read it."""

import time
from typing import Any, Callable, Dict, List, Sequence, Tuple

from gdbext import units
from gdbext.console import printable
from gdbext.report import Column, Row

BAR_WIDTH = 20


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ",".join(f"{key}={item}" for key, item in value.items())
    return ",".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)


def _time(epoch: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(epoch)) if epoch else ""
    except (OverflowError, OSError, ValueError):  # damaged memory holds any number
        return str(epoch)


FORMATS: Dict[str, Callable[[Any], str]] = {
    "text": _text,
    "id": str,
    "flag": lambda is_set: "yes" if is_set else "",
    "count": "{:,}".format,
    "change": "{:+,}".format,
    "bytes": units.size,
    "bytes-change": lambda count: ("+" if count > 0 else "") + units.size(count),
    "seconds": units.duration,
    "time": _time,
    "share": "{:.1%}".format,  # of a fraction from 0 to 1
    "bar": lambda share: "#" * round(min(max(share, 0), 1) * BAR_WIDTH),
}


def is_numeric(column: Column) -> bool:
    return column.kind not in ("text", "flag", "time", "bar")


def cell(row: Row, column: Column) -> str:
    value = row.get(column.key)
    return "" if value is None else printable(FORMATS[column.kind](value))


def by_column(rows: Sequence[Row], columns: Sequence[Column]) -> List[Tuple[Column, List[str]]]:
    """The cells of each column worth showing."""
    texts = [(column, [cell(row, column) for row in rows]) for column in columns]
    return [(column, cells) for column, cells in texts if not column.optional or any(cells)]
