"""A quick slice of `make damage`."""

import pytest

from tests.damage import trial


@pytest.mark.parametrize("number", range(len(trial.PATIENTS)), ids=[name for name, _, _ in trial.PATIENTS])
def test_damaged_cores_give_no_traceback_crash_or_hang(system_gdbext, tmp_path, number):
    patient = trial.admit(number, tmp_path)
    outcome = trial.run(2 * number, [patient], system_gdbext, tmp_path)
    assert not outcome.faults, outcome.what


def test_the_trial_notices_an_internal_error(system_gdbext, tmp_path, monkeypatch):
    broken = tmp_path / "broken.py"
    broken.write_text(
        f"gdb.execute('source {trial.LOADER}')\n"
        "import gdbext.target.target as module\n"
        "module.Target.symbol = module.Target.derived = None\n"
    )
    patient = trial.admit(0, tmp_path)
    monkeypatch.setattr(trial, "LOADER", broken)
    assert "internal-error" in trial.run(0, [patient], system_gdbext, tmp_path).faults[0]
