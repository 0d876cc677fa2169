"""`make damage`: python -m tests.damage [COUNT [FIRST_SEED [WORKERS]]]"""

import collections
import concurrent.futures
import os
import sys
import tempfile
from pathlib import Path

from tests.damage import trial
from tests.support.launcher import Gdbext
from tests.support.tools import GDBS


def main(count=1000, first=0, workers=os.cpu_count()):  # noqa: B008
    gdbs = [Gdbext(name) for name in GDBS]
    with tempfile.TemporaryDirectory(prefix="gdbext-damage-") as temporary:
        folder = Path(temporary)
        patients = [trial.admit(number, folder) for number in range(len(trial.PATIENTS))]

        def run(seed):
            gdbext = gdbs[seed // len(patients) % len(gdbs)]
            outcome = trial.run(seed, patients, gdbext, folder)
            for fault in outcome.faults or ["gdb failed, and the launcher said so"] * outcome.gdb_failed:
                print(f"{outcome.what}, gdb {gdbext.name}: {fault}", flush=True)
            return outcome

        with concurrent.futures.ThreadPoolExecutor(workers) as pool:
            outcomes = list(pool.map(run, range(first, first + count)))
    failed = sum(bool(outcome.faults) for outcome in outcomes)
    print(
        f"{count} damaged cores: {failed} failed; gdb itself failed on {sum(o.gdb_failed for o in outcomes)}"
    )
    print(f"Their JSON records: {dict(collections.Counter(s for o in outcomes for s in o.statuses))}")
    return bool(failed)


sys.exit(main(*map(int, sys.argv[1:])))
