"""A table as aligned text."""

from typing import Dict, List, Optional, Sequence, Tuple

from gdbext.base import optional_packages, units
from gdbext.base.console import printable
from gdbext.render.cells import by_column, is_numeric
from gdbext.render.style import Style
from gdbext.report import Column, LazyRows, Table

_GAP = "  "
_NARROWEST_CELL, _ROOMY_CELL, _WIDEST_PADDED, _WIDEST_CELL = 8, 20, 50, 100
# tabulate needs about a second for 5,000 rows.
_MOST_ROWS_FOR_TABULATE = 500
# tabulate strips cells, and trees are drawn with indents. printable() never lets this character through.
_INDENT = "\x1a"


def render(table: Table, style: Style) -> List[str]:
    if not table.rows:
        return [printable(table.empty)] if table.empty else []
    # A table that may not fit in memory is a ranking, of which the top is all that matters.
    count = (style._replace(is_whole=False) if isinstance(table.rows, LazyRows) else style).shown(
        len(table.rows), table.first_rows
    )
    every = by_column(table.rows, table.columns, count)
    texts, is_uncut = every, style.rows == 0 or style.is_whole
    widths = [max(len(column.title), max(map(len, cells))) for column, cells in texts]
    if is_uncut:
        widths = [width if width <= _WIDEST_PADDED else _usual(*each) for width, each in zip(widths, texts)]
    else:
        fitted = _fit([column for column, _ in texts], widths, style.columns)
        texts = [
            (column, _cut(cells, fitted[at])) for at, (column, cells) in enumerate(texts) if at in fitted
        ]
        widths = list(fitted.values())
    header, *body = _align([column for column, _ in texts], widths, list(zip(*(cells for _, cells in texts))))
    lines = [style.paint(printable(table.title), "heading")] if table.title else []
    lines += [style.paint(header, "dim"), *body]
    if count < len(table.rows):
        more = f"... and {len(table.rows) - count:,} more; see them with --all, --limit N or --json"
        lines.append(style.paint(more, "dim"))
    if len(texts) < len(every):
        lines.append(
            style.paint(f"{units.plural(len(every) - len(texts), 'column')} left out; see --all", "dim")
        )
    return lines


def _usual(column: Column, cells: List[str]) -> int:
    """A few long cells overflow, rather than every row be padded to them."""
    lengths = sorted(map(len, cells))
    fitting = max(_WIDEST_PADDED, min(_WIDEST_CELL, lengths[len(lengths) // 2] * 2))
    return max([len(column.title), *(length for length in lengths if length <= fitting)])


def _fit(columns: Sequence[Column], full: List[int], room: Optional[int]) -> Dict[int, int]:
    """By place, the width of each column that is kept. Numbers and times are never cut."""
    widths = {at: min(width, _WIDEST_CELL) for at, width in enumerate(full)}

    def is_too_wide() -> bool:
        return room is not None and sum(widths.values()) + len(_GAP) * (len(widths) - 1) > room

    def narrow(least: int) -> None:
        while is_too_wide():
            texts = [
                at
                for at in widths
                if columns[at].kind == "text" and widths[at] > max(least, len(columns[at].title))
            ]
            if not texts:
                return
            widths[max(texts, key=lambda at: (widths[at], at))] -= 1

    narrow(_ROOMY_CELL)
    for spare in sorted({column.spare for column in columns} - {0}, reverse=True):
        if is_too_wide():
            widths = {at: min(full[at], _WIDEST_CELL) for at in widths if columns[at].spare != spare}
            narrow(_ROOMY_CELL)
    narrow(_NARROWEST_CELL)
    while is_too_wide() and len(widths) > 1:
        del widths[max(widths)]
    return widths


def _cut(cells: List[str], width: int) -> List[str]:
    return [text if len(text) <= width else text[: width - 3] + "..." for text in cells]


def _align(columns: Sequence[Column], widths: Sequence[int], grid: Sequence[Tuple[str, ...]]) -> List[str]:
    rows = [tuple(column.title for column in columns), *grid]
    is_plain = len(grid) <= _MOST_ROWS_FOR_TABULATE and all(
        len(text) <= width for row in grid for text, width in zip(row, widths)
    )
    tabulate = optional_packages.load("tabulate") if is_plain else None
    if tabulate:
        indented = [
            [_INDENT * (len(text) - len(text.lstrip(" "))) + text.lstrip(" ") for text in row] for row in rows
        ]
        sides = ["right" if is_numeric(column) else "left" for column in columns]
        aligned = tabulate.tabulate(indented, tablefmt="plain", colalign=sides, disable_numparse=True)
        return [line.rstrip() for line in aligned.replace(_INDENT, " ").split("\n")]
    layout = _GAP.join(f"%{'' if is_numeric(c) else '-'}{width}s" for c, width in zip(columns, widths))
    return list(map(str.rstrip, map(layout.__mod__, rows)))
