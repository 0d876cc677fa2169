"""All that a script may type or import is still there."""

import pytest

from tests.contract import codes, interface, pins


@pytest.mark.parametrize("part", interface.PARTS)
def test_nothing_is_lost(current, part):
    facts = interface.PARTS[part](current)
    lost = [fact for release in pins.releases() for fact in pins.lost(pins.read(release, part), facts)]
    assert not lost, "\n".join(lost)


@pytest.mark.parametrize("release", pins.releases())
def test_the_documented_variables_are_still_in_the_source(current, release):
    ours = {name for name in pins.read(release, "surroundings")["environment"] if name.startswith("GDBEXT_")}
    assert ours and not ours - codes.strings_in_source(current)
