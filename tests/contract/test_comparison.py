"""The comparisons notice what would break a script, and let additions pass."""

import copy

import pytest

from tests.contract import interface, pins, shapes

RECORD = {
    "status": "findings",
    "summary": {"jobs": 2, "share": 0.5, "address": "0x10", "unknown": None, "states": {"RUNNING": 2}},
    "tables": {"jobs": [{"job_id": 1, "name": "train"}, {"job_id": 2, "name": None}]},
    "findings": [{"code": "leak", "severity": "warning", "bytes": 10}],
    "unchecked": [],
}
HELP = """usage: gdbext view [-h] [--by node|user] [-p PID] [--all] [ID]

positional arguments:
  ID                 a job

options:
  --by node|user     how to group
  -p PID, --pid PID  a daemon
  --all
                     every row
"""


def changed(change):
    record = copy.deepcopy(RECORD)
    change(record)
    return record


def breaches(change):
    return shapes.breaches(shapes.facts_of([RECORD]), changed(change), {"leak", "deadlock"})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda r: r["summary"].pop("jobs"), "summary.jobs is lost"),
        (lambda r: r["summary"].pop("unknown"), "summary.unknown is lost"),
        (lambda r: r["summary"].update(jobs="2"), "summary.jobs was integer, and is string"),
        (lambda r: r["summary"].update(jobs=2.5), "summary.jobs was integer, and is number"),
        (lambda r: r["summary"].update(jobs=True), "summary.jobs was integer, and is boolean"),
        (lambda r: r["summary"].update(jobs=None), "summary.jobs was integer, and is null"),
        (lambda r: r["summary"].update(address="16"), "summary.address was address, and is string"),
        (lambda r: r["summary"].update(states={"RUNNING": "2"}), "summary.states.* was integer"),
        (lambda r: r["tables"]["jobs"][1].update(job_id="2"), "tables.jobs[].job_id was integer"),
        (lambda r: r["tables"]["jobs"][1].pop("job_id"), "tables.jobs[].job_id is lost from some"),
        (lambda r: r["tables"]["jobs"].clear(), "tables.jobs[].job_id is lost"),
        (lambda r: r["findings"][0].pop("bytes"), "findings[leak].bytes is lost"),
        (lambda r: r["findings"][0].update(code="lost"), "findings[leak] is lost"),
        (lambda r: r["findings"][0].update(severity="note"), 'severity was "warning", and is "note"'),
        (lambda r: r["unchecked"].append({"code": "deadlock"}), "unchecked[deadlock] was not raised here"),
        (lambda r: r.update(status="clean"), 'status was "findings", and is "clean"'),
    ],
)
def test_a_break_is_noticed(change, words):
    assert words in "\n".join(breaches(change))


@pytest.mark.parametrize(
    "change",
    [
        lambda r: r["summary"].update(added=1),
        lambda r: r["summary"].update(unknown="known now", share=1, states={"PENDING": 1}),
        lambda r: r["tables"].update(added=[{"key": 1}]),
        lambda r: r["findings"].append({"code": "added", "severity": "note"}),
    ],
)
def test_an_addition_is_not(change):
    assert breaches(change) == []


def test_what_differs_between_rounds_is_not_pinned():
    facts = shapes.facts_of([RECORD, changed(lambda r: r["summary"].update(jobs=None, by_chance=1))])
    assert "summary.jobs: any" in facts and "by_chance" not in str(facts)
    with pytest.raises(AssertionError, match="chance"):
        shapes.facts_of([RECORD, changed(lambda r: r["findings"].clear())])


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("  --all\n", "", ["--all takes no value"]),
        ("  --all\n", "  --all N\n", ["--all takes no value"]),
        ("-p PID, ", "", ["--pid is also -p"]),
        ("node|user", "node|job", ["--by may be user"]),
        ("[ID]", "ID", ["argument 1 may be left out"]),
        ("  --all\n", "  --all\n  --added\n", []),
        ("node|user", "node|user|job", []),
        ("-p PID, --pid PID", "-p, --pid NAME", []),
    ],
)
def test_a_lost_flag_is_noticed_and_an_added_one_is_not(old, new, lost):
    pinned, current = ({"view": interface.arguments_in(text)} for text in (HELP, HELP.replace(old, new)))
    assert pins.lost(pinned, current) == [f"view: {fact}" for fact in lost]


def test_a_lost_command_is_noticed():
    assert pins.lost({"view": {"argument 1"}}, {}) == ["view: argument 1"]


def test_a_changed_figure_is_noticed_and_an_added_one_is_not():
    def differences(change):
        return list(shapes.differences(RECORD, changed(change)))

    assert differences(lambda r: r["summary"].update(jobs=3)) == [".summary.jobs was 2, and is 3"]
    assert differences(lambda r: r["summary"].pop("jobs")) == [".summary.jobs is lost"]
    assert differences(lambda r: r["tables"]["jobs"].pop())
    assert not differences(lambda r: r["tables"]["jobs"][0].update(added=1))


def test_a_file_reads_back_as_it_was_written():
    facts = {"one": {"a: list", "b: null"}, **{f"run-{number}": {"a: list"} for number in range(40)}}
    assert pins.from_text(pins.to_text(facts)) == facts
