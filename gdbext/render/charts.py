"""Curves over time as inline SVG, in the colours of the page."""

import math
import time
from typing import Callable, List, Sequence

from gdbext.base import units
from gdbext.render.html_page import escape
from gdbext.report import Chart, Curve

_WIDE, _SMALL = (1050, 260), (340, 150)
_LEFT, _RIGHT, _TOP, _BOTTOM = 68, 8, 8, 22
_MOST_DOTS = 40
_STYLE = """<style>
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(300px, 1fr)); gap: 8px 20px; }
.charts figure { margin: 0; } .charts .wide { grid-column: 1 / -1; }
.charts figcaption { overflow: hidden; white-space: nowrap; text-overflow: ellipsis; font-weight: 600; }
.charts line { stroke: var(--rule); } .charts circle { fill: var(--tone); }
.charts polyline { fill: none; stroke: var(--tone); stroke-width: 2; stroke-linejoin: round; }
</style>"""

Scale = Callable[[float], float]


def render(charts: Sequence[Chart]) -> str:
    return f'{_STYLE}\n<div class="charts">\n{"".join(map(_figure, charts))}</div>' if charts else ""


def _figure(chart: Chart) -> str:
    width, height = _WIDE if chart.is_wide else _SMALL
    values = [value for curve in chart.curves for value in curve.values if value is not None]
    low, high = 0 if chart.is_wide else min(values), max(values)
    # Sizes are spelt with one decimal, so their ticks must lie far enough apart to differ.
    ticks = _ticks(low, high, max((high - low) / 4, abs(high) / 20 if chart.is_bytes else 0, 1))
    x = _scale(min(chart.times), max(chart.times), _LEFT, width - _RIGHT)
    y = _scale(ticks[0], ticks[-1], height - _BOTTOM, _TOP)
    spell = units.size if chart.is_bytes else "{:,}".format
    parts = [
        f'<line x1="{_LEFT}" x2="{width - _RIGHT}" y1="{y(tick):.1f}" y2="{y(tick):.1f}"/>'
        f'<text x="{_LEFT - 6}" y="{y(tick) + 4:.1f}" text-anchor="end">{spell(tick)}</text>'
        for tick in ticks
    ]
    parts += _time_labels(chart.times, 6 if chart.is_wide else 2, x, height - 4)
    parts += [_curve(chart.times, curve, x, y) for curve in chart.curves]
    legend = "".join(
        f'<span><i class="{curve.tone}"></i>{escape(curve.label)}</span>' for curve in chart.curves
    )
    title = escape(chart.title)
    return (
        f'<figure class="{"wide" * chart.is_wide}"><figcaption title="{title}">{title}</figcaption>'
        f'<div class="legend dim">{legend}</div>'
        f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{title}">{"".join(parts)}</svg></figure>\n'
    )


def _scale(low: float, high: float, start: float, end: float) -> Scale:
    return lambda value: start + (value - low) * (end - start) / (high - low or 1)


def _ticks(low: int, high: int, least: float) -> List[int]:
    """Round numbers that enclose the range, at least `least` apart."""
    power = 10 ** int(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    first = low // step
    return [number * step for number in range(first, max(-(-high // step), first + 1) + 1)]


def _time_labels(times: Sequence[float], count: int, x: Scale, y: float) -> List[str]:
    start, span = min(times), max(times) - min(times)
    layout = "%b %d %H:%M" if span > 12 * 3600 else "%H:%M" if span > 1800 else "%H:%M:%S"
    labels = []
    for number in range(count):
        at = start + span * number / (count - 1)
        anchor = "start" if number == 0 else "end" if number == count - 1 else "middle"
        text = time.strftime(layout, time.localtime(at))
        labels.append(f'<text x="{x(at):.1f}" y="{y}" text-anchor="{anchor}">{text}</text>')
    return labels


def _curve(times: Sequence[float], curve: Curve, x: Scale, y: Scale) -> str:
    points = [(x(at), y(value)) for at, value in zip(times, curve.values) if value is not None]
    line = " ".join(f"{across:.1f},{down:.1f}" for across, down in points)
    dots = (f'<circle cx="{across:.1f}" cy="{down:.1f}" r="2.5"/>' for across, down in points)
    return f'<g class="{curve.tone}"><polyline points="{line}"/>{"".join(dots) * (len(points) <= _MOST_DOTS)}</g>'
