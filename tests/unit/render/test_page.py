"""The HTML rendering of any report."""

import html.parser
import stat

import pytest

from gdbext.base.errors import UsageError
from gdbext.base.problems import ERROR
from gdbext.render import html_page, text
from gdbext.render.style import Style
from gdbext.report import Column, FindingsHere, Listing, Report, Source, Tile, TileMap

HOSTILE = "\"><script>alert(1)</script><img src=x onerror='y'>\x1b[2J\udcff"


class Tags(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def test_target_text_stays_text_in_every_block():
    report = Report("triage")
    report.say(HOSTILE, "heading")
    report.say(HOSTILE)
    report.table("rows", [Column("a", HOSTILE), Column("b", "", "bar")], HOSTILE).append(
        {"a": HOSTILE, "b": 9}
    )
    report.blocks += [
        Source("a.c", 1, [HOSTILE], 1),
        Listing(HOSTILE, [HOSTILE]),
        TileMap(HOSTILE, [Tile(HOSTILE, HOSTILE, HOSTILE)]),
    ]
    report.find(HOSTILE, ERROR, HOSTILE, HOSTILE)
    report.gap(HOSTILE, HOSTILE, HOSTILE)
    page = html_page.render(report, HOSTILE)
    parsed = Tags(page)
    assert not parsed.tags & {"script", "img", "link", "a"}
    assert not parsed.attributes & {"src", "href", "onerror"}
    assert parsed.text.count("<script>alert(1)</script>") == 19
    assert "\x1b" not in page
    assert "width:100.0%" in page
    page.encode("utf-8")


def test_findings_come_where_the_report_puts_them():
    report = Report("triage")
    report.say("before")
    report.blocks.append(FindingsHere())
    report.say("after")
    report.find("code", ERROR, "middle")
    for rendered in (text.render(report, Style()), html_page.render(report, "")):
        assert rendered.count("middle [") + rendered.count("middle <") == 1
        assert rendered.index("before") < rendered.rindex("middle") < rendered.index("after")


def test_a_saved_page_is_private_even_over_a_public_file(tmp_path):
    path = tmp_path / "page.html"
    path.write_text("an older and longer page")
    path.chmod(0o644)
    html_page.save(str(path), "page")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("page", 0o600)
    with pytest.raises(UsageError, match="cannot write"):
        html_page.save(str(tmp_path / "no" / "page.html"), "page")
