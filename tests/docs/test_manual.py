"""The manual says what the product does."""

import re

import pytest

from gdbext.commands import catalogue, parsing
from tests.docs import examples, regenerate
from tests.support.tools import ROOT

EXAMPLES = examples.all_examples()
RUNNABLE = [example for example in EXAMPLES if example.kind in ("sample", "scenario")]


def test_generated_pages_are_current():
    stale = [name for name, text in regenerate.pages().items() if (ROOT / name).read_text() != text]
    assert not stale, "run `make docs`"


def test_every_example_parses_and_says_where_its_output_is_from(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "before.core").touch()
    for example in EXAMPLES:
        for (name, *arguments), shown in example.runs:
            parsing.parser_for(catalogue.commands()[name], in_launcher=True).parse_args(arguments)
            assert not any(shown) or example.kind in ("sample", "scenario", "recorded"), (example.page, name)


@pytest.mark.parametrize("example", RUNNABLE, ids=[f"{e.page}:{e.runs[0][0][0]}" for e in RUNNABLE])
def test_an_example_shows_real_output(system_gdbext, tmp_path, example):
    with examples.target_of(example, tmp_path) as target:
        for arguments, shown in example.runs:
            done = system_gdbext.run(*examples.aimed_at(target, arguments, tmp_path), cwd=tmp_path)
            assert examples.first_missing(shown, done.stderr + done.stdout) is None, done.stderr + done.stdout


def test_a_stale_example_is_noticed():
    output = "3 lists (1.2 MB) at 0x10\nrows\nerror: lost\n"
    assert examples.first_missing(["3 lists (9 kB) at 0x2", "...", "error: lost"], output) is None
    assert examples.first_missing(["4 lists"], output) == "4 lists"
    assert examples.first_missing(["error: lost", "...", "rows"], output) == "rows"


@pytest.mark.parametrize("pid", [7, 548, 4242, 4194303])
def test_an_example_holds_for_an_id_of_any_length(pid):
    shown = ["Process 4242 has 120 jobs; `kill -CONT 4242` wakes thread 4243"]
    output = f"Process {pid} has 120 jobs; `kill -CONT {pid}` wakes thread {pid}"
    assert examples.first_missing(shown, output) is None
    assert examples.first_missing(shown, output.replace("120", "121"))


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in examples.PAGES:
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
            linked = (page.parent / path if path else page).read_text()
            headings = re.findall(r"^#+ (.*)", linked, re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            assert not anchor or anchor in anchors, (page.name, path, anchor)
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in examples.PAGES[1:] if f"(docs/{page.name})" not in readme]


def test_every_code_in_the_source_is_in_the_manual():
    manual = "".join(page.read_text() for page in examples.PAGES)
    source = "".join(path.read_text() for path in (ROOT / "gdbext").rglob("*.py"))
    raised = (
        r"""(?:\b(?:find|gap|Gap|damage|Damaged|Cause|error|warning)\(\s*|\bcode = )"([a-z]+(?:-[a-z]+)+)\""""
    )
    codes = set(re.findall(raised, source))
    assert len(codes) > 100
    assert not {code for code in codes if f"`{code}`" not in manual}
