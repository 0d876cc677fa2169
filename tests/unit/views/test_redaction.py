"""The redactor on its own. test_ticket.py plants secrets in a real controller."""

from hypothesis import given
from hypothesis import strategies as st

from gdbext.base.problems import ERROR
from gdbext.render import html_page, json_record, text
from gdbext.render.style import Style
from gdbext.report import Column, Listing, Report
from gdbext.views.ticket.redaction import REDACTED, Redactor
from tests.support.fakes import FakeMemory

PRINTABLE_ADDRESS = 0x555555566070
MEMORY = FakeMemory({PRINTABLE_ADDRESS: bytes(8)})


def redactor(*people, key=b"site"):
    return Redactor(MEMORY, people, key)


@given(st.from_regex(r"q[a-z]{4,8}([.-]q[a-z]{2,4})?", fullmatch=True))
def test_a_name_is_gone_from_every_part_of_every_rendering(name):
    source = Report("triage", {"core": f"/var/{name}/core"})
    source.summary["nested"] = {"list": [f"{name}@host"]}
    source.say(f"{name}'s job")
    source.table("rows", [Column("path", "")], name).append({"path": f"/spool/{name}.log", "user": name})
    source.blocks.append(Listing(name, [f"({name})"]))
    source.find("code", ERROR, f"ask {name}.", f"`{name}`", owner=f"x-{name}")
    source.gap("code", f"{name}, ", name)
    result = redactor(("user", name)).redacted(source)
    for rendered in (
        text.render(result, Style(rows=0)),
        json_record.render(result),
        html_page.render(result, ""),
    ):
        assert name not in rendered
        assert redactor().pseudonym("user", name) in rendered


def test_pseudonyms_are_stable_at_one_site_and_differ_between_people_and_sites():
    ours = redactor().pseudonym("user", "alice")
    assert ours == redactor(("user", "bob")).row({"user": "alice"})["user"]
    assert ours not in (
        redactor().pseudonym("user", "bob"),
        redactor(key=b"other").pseudonym("user", "alice"),
    )


def test_home_folders_hide_even_an_unknown_user():
    assert (
        redactor().text("/home/carol/run/core") == f"/home/{redactor().pseudonym('user', 'carol')}/run/core"
    )


def test_a_jobs_name_goes_but_a_types_name_stays():
    assert redactor().row({"job_id": 7, "name": "secret"}) == {"job_id": 7, "name": REDACTED}
    assert redactor().row({"name": "struct job_record"}) == {"name": "struct job_record"}


def test_a_number_that_spells_text_goes_but_addresses_stay():
    spelled = int.from_bytes(b"hunter22", "little")
    assert (
        redactor().text(f"{spelled:#x} {PRINTABLE_ADDRESS:#x} 0xdead0000")
        == f"{REDACTED} {PRINTABLE_ADDRESS:#x} 0xdead0000"
    )


def test_names_that_are_also_words_or_parts_of_words_leave_sentences_alone():
    sentence = "the job in pack_job of slurm-check waits"
    assert (
        redactor(("account", "job"), ("user", "slurm"), ("user", "pack"), ("user", "in")).text(sentence)
        == sentence
    )


def test_a_node_s_reason_is_hidden_and_a_thread_s_is_not():
    assert redactor().row({"node": "n1", "reason": "ask bo"})["reason"] == REDACTED
    assert redactor().row({"tids": [7], "reason": "input"})["reason"] == "input"
