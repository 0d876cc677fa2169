"""A report for a terminal or a ticket. Every string passes through `printable` on its way out."""

import collections
import textwrap
from typing import List, Sequence, Union

from gdbext.base import optional_packages
from gdbext.base.console import printable
from gdbext.base.problems import Finding, Gap
from gdbext.render import tables
from gdbext.render.style import Style
from gdbext.report import FindingsHere, Line, Listing, Report, Source, Table, TileMap

_FIRST_OF_A_KIND = 5


def render(report: Report, style: Style) -> str:
    paragraphs: List[List[str]] = [[]]
    for block in report.arranged():
        if isinstance(block, Line):
            if block.style in ("heading", "section") or not block.text:
                paragraphs.append([])
            if block.style == "section":
                paragraphs[-1].append(style.paint(f"== {printable(block.text)} ==", "heading"))
            elif block.text:
                paragraphs[-1].append(style.paint(printable(block.text), block.style))
        elif isinstance(block, FindingsHere):
            paragraphs += [*_findings(report, style), []]
        else:
            paragraphs += [_paragraph(block, style), []]
    return "\n".join("\n".join(lines) + "\n" for lines in paragraphs if lines)


def bare_rows(report: Report, style: Style) -> str:
    table, whole = report.tables.get(report.bare_table), style._replace(is_whole=True)
    if not (table and table.rows):
        return ""
    lines = tables.render(table._replace(title=""), whole)
    return "\n".join(lines[1 : 1 + whole.shown(len(table.rows))]) + "\n"


def findings(report: Report, style: Style) -> str:
    return "".join(f"{line}\n" for lines in _findings(report, style) for line in lines)


def _paragraph(block: Union[Table, Source, Listing, TileMap], style: Style) -> List[str]:
    if isinstance(block, Table):
        return tables.render(block, style)
    if isinstance(block, Source):
        return _source(block, style)
    if isinstance(block, Listing):
        if not block.is_open and style.rows != 0:
            return []
        return [style.paint(printable(block.title), "heading"), *(f"  {printable(x)}" for x in block.lines)]
    groups = collections.Counter(tile.group for tile in block.tiles).most_common()
    return _wrap(f"{block.title}: " + "; ".join(f"{count:,} {group}" for group, count in groups), "", style)


def _source(source: Source, style: Style) -> List[str]:
    lines = [printable(line.expandtabs()) for line in source.lines]
    if style.colour:
        lines = optional_packages.highlight(lines, "terminal", "TerminalFormatter") or lines
    width = len(str(source.first_line + len(lines)))
    return [
        f"{style.paint('>', 'error') if number == source.marked_line else ' '} {number:{width}}  {line}".rstrip()
        for number, line in enumerate(lines, source.first_line)
    ]


def _findings(report: Report, style: Style) -> List[List[str]]:
    return [
        *(
            _labelled(alike[0].severity, alike[0].severity, alike, style)
            for alike in report.findings_by_kind()
        ),
        *(_labelled("incomplete", "warning", alike, style) for alike in report.gaps_by_kind()),
    ]


def _labelled(label: str, colour: str, alike: Sequence[Union[Finding, Gap]], style: Style) -> List[str]:
    """Messages of one kind, with shared advice said once."""
    shown = alike[: style.shown(len(alike), _FIRST_OF_A_KIND)]
    lines: List[str] = []
    for item, following in zip(shown, [*shown[1:], None]):
        first, *rest = _wrap(f"{label}: {item.message} [{item.code}]", "", style)
        lines += [style.paint(f"{label}:", colour) + first[len(label) + 1 :], *rest]
        if following is None and len(shown) < len(alike):
            lines.append(
                style.paint(f"  ... and {len(alike) - len(shown):,} more; see them with --all", "dim")
            )
        if item.advice and (following is None or following.advice != item.advice):
            lines += _wrap(f"-> {item.advice}", "  ", style)
        if isinstance(item, Finding) and item.details.get("fix"):  # unwrapped, to copy
            lines.append(f"     {style.paint(printable(item.details['fix']), 'heading')}")
    return lines


def _wrap(text: str, indent: str, style: Style) -> List[str]:
    return textwrap.wrap(
        printable(text),
        style.prose_width,
        initial_indent=indent,
        subsequent_indent=indent + "   " if indent else "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
