"""The overhead limit, on a simulated clock."""

from hypothesis import given, settings
from hypothesis import strategies as st

from gdbext.tracing.pacing import MOST_CREDIT, Pacer

HIT = 0.002  # the debugger's time for one call


def simulate(limit, seconds, gap):
    """A daemon that calls malloc after each `gap` of its own time. Gives the bursts, and the time in rests."""
    clock = {"now": 0.0, "busy": 0.0}
    pacer = Pacer(limit, seconds, lambda: clock["now"], lambda: clock["busy"])
    bursts, rested = [0.0], 0.0
    while clock["now"] < seconds:
        if pacer.is_burst_over():
            rest = pacer.rest()
            assert rest > 0
            clock["now"] += rest
            rested += rest
            bursts.append(0.0)
        else:
            clock["now"] += gap + HIT
            clock["busy"] += HIT
            bursts[-1] += HIT
    return bursts, rested


@settings(max_examples=40)
@given(st.floats(0.01, 0.5), st.floats(1, 40), st.floats(0, HIT / 4))
def test_a_busy_daemon_is_sampled_up_to_the_limit_and_no_further(limit, seconds, gap):
    bursts, _ = simulate(limit, seconds, gap)
    assert limit * seconds / 2 < sum(bursts) <= limit * seconds + HIT
    assert max(bursts) <= 2 * MOST_CREDIT


def test_a_quiet_daemon_is_watched_without_a_break():
    assert simulate(0.1, 30, gap=20 * HIT)[1] == 0
