"""Two censuses against each other."""

import pytest

from gdbext.base.errors import UsageError
from gdbext.base.problems import Gap, Problems
from gdbext.base.serialise import to_plain
from gdbext.growth import census, diff
from tests.support.censuses import MB, made_up


def judged(old, new):
    problems = Problems()
    result = diff.judge(old, new, "/old", None, problems)
    return result, [each.code for each in (*problems.findings, *problems.gaps)]


def test_a_leak_has_its_rate():
    result, codes = judged(made_up(0), made_up(2, leaked={"gres": 4 * MB}))
    assert (codes, result.growth.owners[0].bytes_per_hour) == (["leak-growing"], 2 * MB)


def test_a_daemon_that_stays_as_it_was_is_clean():
    assert judged(made_up(0, {"table": MB}), made_up(1, {"table": MB}))[1] == []


def test_two_runs_have_no_rate():
    result, codes = judged(made_up(0), made_up(1, run="r2"))
    assert (codes, result.is_same_run, result.growth.seconds) == (["different-runs"], False, None)


def test_groups_that_were_named_without_debug_info_are_not_judged():
    result, codes = judged(made_up(0, has_debug_info=False), made_up(1, leaked={"gres": MB}))
    assert (codes, result.has_comparable_groups) == (["not-checked"], False)


def test_the_older_core_must_come_first():
    with pytest.raises(UsageError, match="newer of the two"):
        judged(made_up(1), made_up(0))


def test_a_census_from_another_gdb_keeps_the_gaps_of_its_core():
    cut = Gap("core-truncated", "", "")
    assert census.from_record(to_plain(made_up(0)), [cut]) == made_up(0, unchecked=[cut])
