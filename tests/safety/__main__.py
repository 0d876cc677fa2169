"""`make interruptions`: TRIALS of each kind of command, or of the KINDS named. `risk` is SIGKILL for a tracing gdb."""

import sys
import tempfile
import time
from pathlib import Path

from tests.safety.campaign import KINDS, RISKY, BusyController, Campaign


def main(trials=500, *kinds):
    failed = 0
    with tempfile.TemporaryDirectory() as folder, BusyController(Path(folder) / "lab") as daemon:
        campaign = Campaign(daemon, folder)
        for kind in kinds or (*KINDS, "risk"):
            started, harms = time.monotonic(), 0
            for seed in range(int(trials)):
                harm = campaign.trial("trace", seed, RISKY) if kind == "risk" else campaign.trial(kind, seed)
                if harm:
                    print(f"{kind}, seed {seed}: {harm}", flush=True)
                    harms += 1
                    daemon.restart()
            print(f"{kind}: {harms} of {trials} did harm, in {time.monotonic() - started:.0f} s", flush=True)
            failed += harms if kind != "risk" else 0
    return bool(failed)


sys.exit(main(*sys.argv[1:]))
