import pytest

from gdbext.base.errors import MissingDebugInfo, NotCaptured, Unreadable
from gdbext.base.problems import Damaged, Problems


@pytest.mark.parametrize(
    "failure, findings, gaps",
    [
        (Damaged("list-cycle", 16, "it loops"), ["list-cycle"], []),
        (Unreadable(16), ["bad-pointer"], []),
        (NotCaptured(16), [], ["memory-not-captured"]),
    ],
)
def test_a_record_that_cannot_be_read_is_noted_once_and_voids_totals(failure, findings, gaps):
    problems = Problems()
    for _ in range(2):
        with problems.surviving("job 7"):
            raise failure
    assert [each.code for each in problems.findings] == findings
    assert ([each.code for each in problems.gaps], problems.has_unread_records) == (gaps, True)


def test_missing_types_end_the_step_and_are_no_damage():
    problems = Problems()
    with problems.attempt("jobs"), problems.surviving("job 7"):
        raise MissingDebugInfo("it is stripped")
    assert ([gap.message for gap in problems.gaps], problems.has_unread_records) == (
        ["jobs: it is stripped"],
        False,
    )
