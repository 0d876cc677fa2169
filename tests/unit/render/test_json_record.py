"""A table written in batches reads back whole."""

import json

from hypothesis import given
from hypothesis import strategies as st

from gdbext.render import json_record
from gdbext.report import Report

TEXT = st.text(alphabet='%s\n"\\, é', max_size=4)
SCALARS = st.sampled_from([None, True, False, 0, 1, 1.0, -7]) | TEXT
CELLS = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(TEXT, SCALARS, max_size=2)
ALIKE = st.sets(TEXT, max_size=3).flatmap(
    lambda keys: st.lists(st.fixed_dictionaries(dict.fromkeys(sorted(keys), CELLS)), max_size=4)
)
UNLIKE = st.lists(st.dictionaries(st.sampled_from("abc"), CELLS), max_size=4)


@given(ALIKE | UNLIKE, st.sampled_from([1, 700]))
def test_any_rows(rows, repeats):
    rows *= repeats
    report = Report("any")
    report.table("first", ()).extend(rows)
    report.table("second", ())
    assert json_record.render(report) == json.dumps(json_record.record(report)) + "\n"
