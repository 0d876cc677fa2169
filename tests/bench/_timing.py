"""Timing whole processes, and saying how they compare."""

import os
import subprocess
import sys
import time

from tests.contract import pins
from tests.contract.product import Product


def best_of(command, repeats=3, codes=(0, 1), **popen):
    """The shortest wall time of several runs, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **popen)
        times.append(time.perf_counter() - start)
        assert done.returncode in codes, (
            f"{command} gave {done.returncode}: {done.stderr.decode(errors='replace')}"
        )
    return min(times)


def _own_memory(pid):
    """Of the launcher and its gdb. The core's pages are the page cache's, so they do not count."""
    try:
        with open(f"/proc/{pid}/status") as status, open(f"/proc/{pid}/task/{pid}/children") as children:
            own = sum(int(line.split()[1]) * 1024 for line in status if line.startswith("RssAnon"))
            return own + sum(map(_own_memory, children.read().split()))
    except OSError:
        return 0


def peak_memory(command, stdout=subprocess.DEVNULL, **popen):
    process, peak = subprocess.Popen(command, stdout=stdout, **popen), 0
    while process.poll() is None:
        peak = max(peak, _own_memory(process.pid))
        time.sleep(0.01)
    return peak


def first_release(folder):
    """Gives a `best_of` for the commands of 1.0.0."""
    root = Product.released(pins.commit_of("1.0.0"), folder).root
    subprocess.run([sys.executable, "-m", "compileall", "-q", root / "gdbext"], check=True)

    def timed(*arguments, repeats=3):
        line = [sys.executable, "-m", "gdbext", *map(str, arguments)]
        # It calls a controller incomplete if it catches the scheduler at work.
        return best_of(line, repeats, (0, 1, 3), cwd=root, env={**os.environ, "PYTHONPATH": str(root)})

    return timed


def show(what, seconds):
    print(f"  {what:<58} {seconds:8.3f} s", flush=True)


def compare(what, ratio, at_least=None, at_most=None):
    met = (at_least is None or ratio >= at_least) and (at_most is None or ratio <= at_most)
    goal = f"at least {at_least}" if at_least else f"at most {at_most}" if at_most else ""
    verdict = f"  (target: {goal}; {'met' if met else 'MISSED'})" if goal else ""
    print(f"  {what:<58} {ratio:8.2f} x{verdict}", flush=True)
