"""One value of a table, as people read it."""

from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

from gdbext.base import units
from gdbext.base.console import printable
from gdbext.report import Column, Row, RowsByColumn

BAR_WIDTH = 20


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ",".join(f"{key}={item}" for key, item in value.items())
    return ",".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)


FORMATS: Dict[str, Callable[[Any], str]] = {
    "text": _text,
    "id": str,
    "flag": lambda is_set: "yes" if is_set else "",
    "count": "{:,}".format,
    "change": "{:+,}".format,
    "bytes": units.size,
    "bytes-change": units.signed_size,
    "seconds": units.duration,
    "microseconds": lambda count: f"{count:,} us" if count < 10_000 else units.duration(count / 1e6),
    "elapsed": units.slurm_time,
    "rate": "{:,.1f}".format,
    "time": lambda epoch: units.clock(epoch) if epoch else "",
    "share": "{:.1%}".format,  # of a fraction from 0 to 1
    "bar": lambda share: "#" * round(min(max(share, 0), 1) * BAR_WIDTH),
}


def is_numeric(column: Column) -> bool:
    return column.kind not in ("text", "flag", "time", "bar")


def _cells(values: List[Any], column: Column) -> List[str]:
    """Most are text already, and need no escapes; there may be 100,000."""
    format_ = FORMATS[column.kind]
    ready = str if format_ is _text else None
    kinds = set(map(type, values))
    if kinds == {ready}:
        cells = values
    elif kinds <= {int, type(None)}:
        shown = {value: "" if value is None else format_(value) for value in set(values)}
        cells = list(map(shown.__getitem__, values))
    else:
        cells = [v if v.__class__ is ready else "" if v is None or v == [] else format_(v) for v in values]
    together = "".join(cells)
    return cells if together.isprintable() else list(map(printable, cells))


def by_column(
    rows: Sequence[Row], columns: Sequence[Column], count: Optional[int] = None
) -> List[Tuple[Column, List[str]]]:
    """The cells of each column worth showing, in the first `count` rows."""
    if isinstance(rows, RowsByColumn):
        texts = [(column, _cells(rows.column(column.key, count or len(rows)), column)) for column in columns]
    else:
        shown = rows[:count]
        texts = [(column, _cells([row.get(column.key) for row in shown], column)) for column in columns]
    return [(column, cells) for column, cells in texts if not column.optional or any(cells)]
