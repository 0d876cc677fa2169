"""A daemon that dies because malloc has no address space left to give."""

import pytest

from tests.support.samples import crash_core

SCHEDD = "condor/32/condor_schedd"


@pytest.mark.parametrize("command", ["exhaust", "exhaust-unchecked"])
def test_a_32_bit_daemon_that_fills_its_address_space(system_gdbext, tmp_path, command):
    core = crash_core(tmp_path, SCHEDD, command, "value_bytes=20000000")
    result = system_gdbext("crash-explain", "-c", core)
    core.unlink()
    verdict = result.findings[0]
    assert (verdict["code"], result.summary["cause"]) == ("address-space-exhausted", "allocation-failed")
    assert 0.9 * verdict["limit_bytes"] < verdict["mapped_bytes"] <= verdict["limit_bytes"] == 1 << 32
    assert "StringLiteral" in verdict["largest"]
    assert result.tables["largest"][0]["bytes"] > 3.5e9


def test_a_limit_that_a_core_does_not_record_is_not_blamed_on_the_word_size(system_gdbext, tmp_path):
    core = crash_core(tmp_path, SCHEDD, "exhaust", "value_bytes=2000000", "limit_mb=200")
    result = system_gdbext("crash-explain", "-c", core)
    assert result.codes == {"allocation-failed"}
    assert "StringLiteral" in result.tables["largest"][0]["name"]
