"""`make servers`: `triage` on each server of tests/support/servers.py, RUNS times idle and as often under load.

The runs take turns among a server's processes.
"""

import contextlib
import statistics
import sys
import time

from tests.support.launcher import Gdbext
from tests.support.servers import ALL


def unclean(name, runs):
    count = 0
    with ALL[name]() as server:
        time.sleep(1)
        pids = server.pids()
        for state, load in (("idle", contextlib.nullcontext()), ("loaded", server.loaded())):
            times, flaws = [], 0
            with load:
                for run in range(runs):
                    pids, started = [pid for pid in pids if pid in server.pids()], time.monotonic()
                    result = Gdbext()("triage", "-p", pids[run % len(pids)])
                    times.append(time.monotonic() - started)
                    if result.status != "clean":
                        flaws += 1
                        problems = [
                            each for each in result.findings if each["severity"] != "note"
                        ] + result.unchecked
                        print(
                            f"  process {run % len(pids)}: {[each['message'] for each in problems]}",
                            flush=True,
                        )
            print(
                f"{name}, {state}: {runs - flaws} of {runs} clean, in {statistics.median(times):.1f} s each",
                flush=True,
            )
            count += flaws
    return count


def main(runs=20, *names):
    return sum(unclean(name, int(runs)) for name in names or ALL) > 0


sys.exit(main(*sys.argv[1:]))
