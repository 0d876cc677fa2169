"""A report for a terminal or a ticket. Every string passes through `printable` on its way out."""

import collections
import textwrap
from typing import Dict, List, Sequence, Tuple, Union

from gdbext.console import printable
from gdbext.render import optional, tables
from gdbext.render.style import Style
from gdbext.report import SEVERITIES, Block, Finding, Gap, Line, Report, Source, Table

_FIRST_OF_A_KIND = 5


def render(report: Report, style: Style) -> str:
    paragraphs = _body(report.blocks, style) + _findings(report.findings, style) + _gaps(report.gaps, style)
    return "\n".join("\n".join(lines) + "\n" for lines in paragraphs if lines)


def _body(blocks: Sequence[Block], style: Style) -> List[List[str]]:
    paragraphs: List[List[str]] = [[]]
    for block in blocks:
        if isinstance(block, Line):
            if block.style == "heading" or not block.text:
                paragraphs.append([])
            if block.text:
                paragraphs[-1].append(style.paint(printable(block.text), block.style))
        else:
            paragraphs += [
                tables.render(block, style) if isinstance(block, Table) else _source(block, style),
                [],
            ]
    return paragraphs


def _source(source: Source, style: Style) -> List[str]:
    lines = [printable(line.expandtabs()) for line in source.lines]
    if style.colour:
        lines = _highlighted(lines)
    width = len(str(source.first_line + len(lines)))
    return [
        f"{style.paint('>', 'error') if number == source.marked_line else ' '} {number:{width}}  {line}".rstrip()
        for number, line in enumerate(lines, source.first_line)
    ]


def _highlighted(lines: List[str]) -> List[str]:
    pygments = optional.load("pygments")
    lexers = optional.load("pygments.lexers.c_cpp")
    formatters = optional.load("pygments.formatters.terminal")
    if not (pygments and lexers and formatters):
        return lines
    coloured = pygments.highlight(
        "\n".join(lines), lexers.CppLexer(stripnl=False), formatters.TerminalFormatter()
    )
    return list(coloured.split("\n")[: len(lines)])


def _findings(findings: Sequence[Finding], style: Style) -> List[List[str]]:
    kinds: Dict[Tuple[str, str], List[Finding]] = collections.OrderedDict()
    for finding in sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)):
        kinds.setdefault((finding.severity, finding.code), []).append(finding)
    return [_labelled(severity, severity, code, alike, style) for (severity, code), alike in kinds.items()]


def _gaps(gaps: Sequence[Gap], style: Style) -> List[List[str]]:
    kinds: Dict[str, List[Gap]] = collections.OrderedDict()
    for gap in gaps:
        kinds.setdefault(gap.code, []).append(gap)
    return [_labelled("incomplete", "warning", code, alike, style) for code, alike in kinds.items()]


def _labelled(
    label: str, colour: str, code: str, alike: Sequence[Union[Finding, Gap]], style: Style
) -> List[str]:
    """Messages of one kind, with shared advice said once."""
    shown = alike[: style.shown(len(alike), _FIRST_OF_A_KIND)]
    lines: List[str] = []
    for item, following in zip(shown, [*shown[1:], None]):
        first, *rest = _wrap(f"{label}: {item.message} [{code}]", "", style)
        lines += [style.paint(f"{label}:", colour) + first[len(label) + 1 :], *rest]
        if following is None and len(shown) < len(alike):
            lines.append(
                style.paint(f"  ... and {len(alike) - len(shown):,} more; see them with --all", "dim")
            )
        if item.advice and (following is None or following.advice != item.advice):
            lines += _wrap(f"-> {item.advice}", "  ", style)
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
