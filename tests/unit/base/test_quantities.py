"""Times and sizes as Slurm, systemd and gdbext print them."""

import argparse
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gdbext.base import quantities, units
from tests.support.tools import need


@pytest.mark.parametrize(
    "text", ["90", "10min", "1h 30min", "1h30m", "2 hours", "1.5d", "56ms", "3 weeks", "5sec 250 us"]
)
def test_a_time_means_what_it_does_to_systemd(text):
    said = subprocess.check_output([need("systemd-analyze"), "timespan", text], text=True)
    assert quantities.seconds(text) == pytest.approx(int(re.search(r"s: (\d+)", said)[1]) / 1e6)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *{"10:30": 630, "00:10:00": 600, "1-00:00:00": 86400, "2-12": 216000, "1-02:30": 95400}.items(),
        *{
            " 10M ": 600,
            "2.0\u00a0min": 120,
            "an hour and 30 minutes": 5400,
            "half an hour": 1800,
            "1,000 s": 1000,
        }.items(),
    ],
)
def test_slurms_times_and_plain_words(text, seconds):
    assert quantities.seconds(text) == seconds


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4000M", 4000 << 20),
        ("1k", 1024),
        ("80,008", 80008),
        ("19.4 MB", 19_400_000),
        ("2GiB", 2 << 30),
        ("3 megabytes", 3_000_000),
    ],
)
def test_sizes(text, size):
    assert quantities.byte_count(text) == size


@given(st.integers(1, 10**8))
def test_what_gdbext_prints_is_read_back(number):
    assert quantities.seconds(units.slurm_time(number)) == number
    assert quantities.seconds(units.duration(number / 10)) == pytest.approx(number / 10, rel=0.06)
    assert quantities.byte_count(units.size(number)) == pytest.approx(number, rel=0.06)


@pytest.mark.parametrize(
    "text", ["", "0", "-5", "1,5h", "1 2", "10 parsecs", "1h 30", "1:2:3:4", "inf", "9" * 400, "1 0s"]
)
def test_what_is_no_time_is_refused(text):
    with pytest.raises(argparse.ArgumentTypeError, match="such as"):
        quantities.seconds(text)
