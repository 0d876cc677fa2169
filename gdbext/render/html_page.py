"""A report as one self-contained page: no scripts, and nothing fetched. Every string passes through `escape`."""

import codecs
import collections
import contextlib
import html
import os
import re
from typing import List, Sequence, Union

from gdbext import __version__
from gdbext.base import disk_reserve, optional_packages
from gdbext.base.console import printable
from gdbext.base.errors import UsageError
from gdbext.base.problems import Finding, Gap
from gdbext.render.cells import by_column, is_numeric
from gdbext.render.page_style import CSS
from gdbext.report import Block, Column, Line, Listing, Report, Row, Source, Table, TileMap

_MOST_ROWS = 200
_FIRST_OF_A_KIND = 20
_MOST_LABELLED_TILES = 150
_SNIFFED_BYTES = 4096
_BEFORE_MARKUP = b" \t\r\n" + codecs.BOM_UTF8
_MOST_TILES = 20_000
# Should escaping ever fail, the browser still runs and fetches nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def escape(text: str) -> str:
    return html.escape(printable(text))


def _prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


def render(report: Report, title: str, figures: Sequence[str] = ()) -> str:
    """`figures` is markup, such as an SVG chart, to put first; its maker escapes the text in it."""
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title>\n<style>{CSS}</style>",
            f'<h1>{escape(title)}<span class="status {report.status}">{report.status}</span></h1>',
            *figures,
            *(_block(block, report) for block in report.arranged()),
            f"<footer>gdbext {__version__} {escape(report.command)}</footer>\n</html>\n",
        ]
    )


def require_writable(path: str) -> None:
    """Before the work, which may take minutes. A slip of the keyboard must replace nothing but a page."""
    if os.path.isdir(path) or not os.access(
        path if os.path.exists(path) else os.path.dirname(path) or ".", os.W_OK
    ):
        raise UsageError(f"cannot write {path}", "Give a file in a folder that you may write to.")
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if file.read(_SNIFFED_BYTES).lstrip(_BEFORE_MARKUP)[:1] not in (b"", b"<"):
                raise UsageError(f"{path} exists and is not a page", "Give another path.")


def save(path: str, page: str) -> None:
    """For the owner's eyes only, as a page may hold what the daemon held."""
    try:
        if os.path.isfile(path) or not os.path.exists(path):
            disk_reserve.require(os.path.dirname(os.path.realpath(path)), len(page))
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK, 0o600)
        with open(descriptor, "w", encoding="utf-8") as file:
            os.set_blocking(descriptor, True)
            if os.path.isfile(path):
                os.fchmod(descriptor, 0o600)
            file.write(page)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}", "Give another path.") from None


def _block(block: Block, report: Report) -> str:
    if isinstance(block, Line):
        if block.style in ("heading", "section"):
            return f"<h2>{escape(block.text)}</h2>"
        return f'<p class="{escape(block.style)}">{_prose(block.text)}</p>'
    if isinstance(block, Table):
        return _table(block)
    if isinstance(block, Source):
        return _source(block)
    if isinstance(block, Listing):
        lines = "\n".join(map(escape, block.lines))
        opening = "<details open>" if block.is_open else "<details>"
        return f"{opening}<summary>{escape(block.title)}</summary><pre>{lines}</pre></details>"
    if isinstance(block, TileMap):
        return _tile_map(block)
    findings = [_labelled(alike[0].severity, alike) for alike in report.findings_by_kind()]
    return "\n".join(findings + [_labelled("incomplete", alike) for alike in report.gaps_by_kind()])


def _more(count: int) -> str:
    return f'<p class="dim">... and {count:,} more; --json has them all</p>' if count > 0 else ""


def _table(table: Table) -> str:
    if not table.rows:
        return f"<p>{escape(table.empty)}</p>"
    rows = table.rows[: table.first_rows or _MOST_ROWS]
    texts = by_column(rows, table.columns)
    lines = ["".join(f"<th{_alignment(column)}>{escape(column.title)}</th>" for column, _ in texts)]
    for index, row in enumerate(rows):
        lines.append("".join(_cell(row, column, cells[index]) for column, cells in texts))
    title = f"<h3>{escape(table.title)}</h3>" if table.title else ""
    body = "\n".join(f"<tr>{line}</tr>" for line in lines)
    return f'{title}<div class="scroll"><table>\n{body}\n</table></div>{_more(len(table.rows) - len(rows))}'


def _alignment(column: Column) -> str:
    return ' class="number"' if is_numeric(column) else ""


def _cell(row: Row, column: Column, text: str) -> str:
    if column.kind == "bar":
        share = min(max(row.get(column.key) or 0, 0), 1)
        return f'<td><div class="bar"><div style="width:{share:.1%}"></div></div></td>'
    return f"<td{_alignment(column)}>{_prose(text)}</td>"


def _source(source: Source) -> str:
    width = len(str(source.first_line + len(source.lines)))
    lines = []
    for number, line in enumerate(_highlighted(source.lines), source.first_line):
        numbered = f'<span class="dim">{number:{width}}</span>  {line}'
        lines.append(f"<mark>{numbered}</mark>" if number == source.marked_line else numbered)
    return "<pre>{}</pre>".format("\n".join(lines))


def _highlighted(lines: Sequence[str]) -> List[str]:
    plain = [printable(line.expandtabs()) for line in lines]
    coloured = optional_packages.highlight(plain, "html", "HtmlFormatter", nowrap=True)
    return coloured or [escape(line) for line in plain]


def _tile_map(tile_map: TileMap) -> str:
    tiles = tile_map.tiles[:_MOST_TILES]
    labelled = len(tiles) <= _MOST_LABELLED_TILES
    groups = collections.Counter((tile.mood, tile.group) for tile in tile_map.tiles).most_common()
    legend = " ".join(
        f'<span><i class="{escape(mood)}"></i>{count:,} {escape(group)}</span>'
        for (mood, group), count in groups
    )
    squares = "".join(
        f'<i class="{escape(mood)}" title="{escape(label)}: {escape(group)}">{escape(label) * labelled}</i>'
        for label, group, mood in tiles
    )
    return (
        f'<h3>{escape(tile_map.title)}</h3><div class="legend">{legend}</div>'
        f'<div class="tiles{" labelled" * labelled}">{squares}</div>{_more(len(tile_map.tiles) - len(tiles))}'
    )


def _labelled(label: str, alike: Sequence[Union[Finding, Gap]]) -> str:
    """Messages of one kind, with shared advice said once."""
    shown = alike[:_FIRST_OF_A_KIND]
    parts = []
    for item, following in zip(shown, [*shown[1:], None]):
        parts.append(
            f"<p><b>{label}:</b> {_prose(item.message)} <code class=dim>[{escape(item.code)}]</code></p>"
        )
        if item.advice and (following is None or following.advice != item.advice):
            parts.append(f'<p class="dim">&rarr; {_prose(item.advice)}</p>')
    return f'<div class="finding {label}">{"".join(parts)}{_more(len(alike) - len(shown))}</div>'
