"""A quick slice of `make damage`."""

import pytest

from tests.damage import trial


@pytest.mark.parametrize("number", range(len(trial.PATIENTS)), ids=[name for name, _, _ in trial.PATIENTS])
def test_damaged_cores_give_no_traceback_crash_or_hang(system_gdbext, tmp_path, number):
    patient = trial.admit(number, tmp_path)
    outcomes = [trial.run(seed, [patient], system_gdbext, tmp_path) for seed in (2 * number, 2 * number + 1)]
    assert not [(outcome.what, outcome.faults) for outcome in outcomes if outcome.faults]
    assert any(outcome.answers for outcome in outcomes)
