"""Every released code is still documented, and can still be raised."""

import pytest

from tests.contract import codes, pins

each_release = pytest.mark.parametrize("release", pins.releases())


@each_release
def test_each_is_in_the_manual(current, release):
    assert not set().union(*pins.read(release, "codes").values()) - codes.quoted_in_manual(current)


@each_release
def test_each_that_no_scenario_raises_is_spelled_out_in_the_source(current, release):
    """test_json.py sees the others in real runs, which covers those that an f-string builds."""
    assert not pins.read(release, "codes")["only-listed"] - codes.strings_in_source(current)
