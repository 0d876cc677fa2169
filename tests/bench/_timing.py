"""Timing whole processes, and saying how they compare."""

import subprocess
import time


def best_of(command, repeats=3, **popen):
    """The shortest wall time of several runs, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **popen)
        times.append(time.perf_counter() - start)
        assert done.returncode in (0, 1), f"{command} failed: {done.stderr.decode(errors='replace')}"
    return min(times)


def show(what, seconds):
    print(f"  {what:<58} {seconds:8.3f} s", flush=True)


def compare(what, ratio, at_least=None, at_most=None):
    met = (at_least is None or ratio >= at_least) and (at_most is None or ratio <= at_most)
    goal = f"at least {at_least}" if at_least else f"at most {at_most}" if at_most else ""
    verdict = f"  (target: {goal}; {'met' if met else 'MISSED'})" if goal else ""
    print(f"  {what:<58} {ratio:8.2f} x{verdict}", flush=True)
