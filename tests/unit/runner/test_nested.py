"""What comes back from a nested run. A shell script stands in for its launcher."""

import json
import os
import shlex

import pytest

from gdbext.base.errors import Incomplete, UsageError
from gdbext.runner import nested
from gdbext.runner.request import Request, decode, encode

CUT = {"code": "core-truncated", "message": "it is cut", "advice": "Copy it again."}


def result_of(script, **fields):
    with nested.NestedRun(["sh", "-c", script], Request(["_census"], **fields)) as run:
        return run.result()


def printing(**answer):
    return f"echo {shlex.quote(json.dumps(answer))}"


def test_a_request_arrives_with_the_bytes_of_its_paths():
    request = Request(["triage"], core=os.fsdecode(b"/tmp/\xff\xc3\xa9\n"), start=[], max_pause=0.5)
    assert Request(*decode(encode(request))) == request


def test_a_record_comes_back_without_the_interpreter_s_chatter(capfd):
    record = result_of("echo 'gdbext: noise' >&2; " + printing(summary={"jobs": 3}, unchecked=[CUT]))
    assert (record.summary, record.unchecked[0].code, capfd.readouterr().err) == (
        {"jobs": 3},
        CUT["code"],
        "",
    )


def test_a_command_with_no_summary_is_incomplete_for_its_last_gap():
    with pytest.raises(Incomplete) as raised:
        result_of(printing(summary={}, unchecked=[CUT]))
    assert (raised.value.code, raised.value.message, raised.value.advice) == tuple(CUT.values())


def test_an_error_after_half_a_record_keeps_its_advice():
    with pytest.raises(UsageError) as raised:
        result_of("echo '{\"schema\": 1,'; " + printing(error={"message": "gdb died", "advice": "Retry."}))
    assert (raised.value.message, raised.value.advice) == ("gdb died", "Retry.")


@pytest.mark.parametrize(
    ("script", "reason"), [("exit 9", "status 9"), ("echo MemoryError >&2", "MemoryError")]
)
def test_a_launcher_that_dies_is_explained(script, reason):
    with pytest.raises(UsageError, match=reason):
        result_of(script)
