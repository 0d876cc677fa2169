"""The file that a watch keeps, and the page drawn from it."""

import json
import re
import resource
import signal
import xml.etree.ElementTree
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gdbext.base.errors import UsageError
from gdbext.base.serialise import to_plain
from gdbext.commands import leak_watch as watch
from gdbext.growth import history
from gdbext.render import charts, html_page, text
from gdbext.render.style import Style
from gdbext.report import Report
from tests.support.censuses import MB, history_of, hourly, made_up, write
from tests.support.tools import ROOT

FORMAT_1 = Path(__file__).with_name("watch-format-1.jsonl")


def read(path):
    with history.opened(str(path), to_append=False) as file:
        return file.read()


def test_a_file_in_format_1_stays_readable(gdbext, tmp_path):
    """Never change that file to make this pass: others like it exist."""
    result = gdbext("leak-watch", "--read", FORMAT_1, "--html", tmp_path / "page")
    assert "cache-&gt;key</figcaption>" in (tmp_path / "page").read_text()
    assert (result.summary["samples"], result.summary["change"]["jobs"]) == (4, 0)
    assert result.finding("leak-growing")["bytes_per_hour"] == 6_000_000
    assert result.finding("steady-growth")["name"] == "cache->key"
    assert result.summary["room_bytes"] == 3_000_000_000


def test_what_is_written_keeps_every_key_of_format_1_and_the_manual_shows_them(tmp_path):
    first = json.loads(FORMAT_1.read_text().splitlines()[0])
    documented = re.search(r"```json\n(.*?)```", (ROOT / "docs/watch-format.md").read_text(), re.S).group(1)
    (tmp_path / "later").write_text(json.dumps({**first, "added_later": 1}))
    assert to_plain(read(tmp_path / "later").latest).items() >= first.items()
    assert json.loads(documented).keys() == to_plain(made_up(0)).keys()


def test_a_newer_format_is_refused(tmp_path):
    write(tmp_path / "file", [made_up(0), made_up(1, format=2)])
    with pytest.raises(UsageError, match="format 2"):
        read(tmp_path / "file")


@pytest.mark.parametrize("kept_bytes", [3, 100, -20])
def test_a_line_cut_short_by_a_crash_costs_only_itself(tmp_path, kept_bytes):
    path = tmp_path / "file"
    write(path, [made_up(0), made_up(1)])
    path.write_bytes(path.read_bytes()[:kept_bytes])
    write(path, [made_up(2)])
    seen = read(path)
    assert (seen.damaged_lines, seen.latest) == (1, made_up(2))
    assert seen.samples == (2 if kept_bytes < 0 else 1)


def test_damaged_lines_are_counted_in_the_report(system_gdbext, tmp_path):
    lines = FORMAT_1.read_text().splitlines(keepends=True)
    (tmp_path / "file").write_text("".join([lines[0], lines[1][:100] + "\n", *lines[1:], lines[3][:-20]]))
    result = system_gdbext("leak-watch", "--read", tmp_path / "file")
    assert (result.finding("damaged-samples")["lines"], result.summary["samples"]) == (2, 4)


def test_a_markdown_fence_around_the_file_is_no_damage(tmp_path):
    (tmp_path / "file").write_text(f"```json\n{FORMAT_1.read_text()}```\n")
    seen = read(tmp_path / "file")
    assert (seen.damaged_lines, seen.samples) == (0, 4)


def test_a_write_that_fails_leaves_no_half_line(tmp_path):
    path, limits = tmp_path / "file", resource.getrlimit(resource.RLIMIT_FSIZE)
    write(path, [made_up(0)])
    before = path.read_bytes()
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    with pytest.raises(OSError, match="too large"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 50, limits[1]))
            write(path, [made_up(1)])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before


def page_of(seen):
    report = Report("leak-watch")
    figures = charts.render(watch.describe(seen, report))
    return report, html_page.render(report, "title", [figures])


_VALUE = re.compile(r'"(\w+)":("[^"]*"|[-\w.]+)')
_ODD = [
    "0",
    "-1",
    "1e19",
    "9999999999999999999",
    "1e999",
    "null",
    '""',
    '"cache"',
    '"nothing"',
    "[]",
    '"\\udc80"',
]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 10_000), st.sampled_from(_ODD)), min_size=1, max_size=8))
def test_odd_values_in_a_file_break_nothing(tmp_path_factory, edits):
    content, path = FORMAT_1.read_text(), tmp_path_factory.getbasetemp() / "odd.jsonl"
    for place, value in edits:
        values = [m for m in _VALUE.finditer(content) if m.group(1) not in ("format", "written_by")]
        start, end = values[place % len(values)].span(2)
        content = content[:start] + value + content[end:]
    path.write_text(content)
    seen = read(path)
    report, page = page_of(seen)
    assert seen.samples + seen.earlier_samples + seen.damaged_lines == 4
    assert text.render(report, Style.for_output(1, None)) and page.encode()


def test_the_page_draws_the_curves_and_names_stay_text():
    name = '"><script>alert(1)</script>\x1b'
    _, page = page_of(history_of(hourly(leaked={name: [0, MB, 2 * MB, 4 * MB]}, jobs=[1, 5, 2, 3])))
    assert "<script" not in page and "\x1b" not in page
    drawings = [xml.etree.ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", page)]
    assert [drawing.get("aria-label")[:6] for drawing in drawings] == ["Memory", "Load", name[:6]]
    heights = [float(point.split(",")[1]) for point in drawings[2].find("g/polyline").get("points").split()]
    assert [(heights[0] - y) / (heights[0] - heights[1]) for y in heights] == pytest.approx(
        [0, 1, 2, 4], 0.01
    )
