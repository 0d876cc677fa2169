"""The commands that need no target."""

from tests.contract.scenarios.steps import only
from tests.support.samples import Sample

UNFIT_GDBS = {
    "gdb-missing": None,
    "gdb-broken": "exit 1",
    "gdb-too-old": "echo 'GNU gdb (GDB) 7.6.1'",
    "gdb-without-python": "echo 'GNU gdb (GDB) 13.1'; echo 'Python scripting is not supported'",
}


def _on_any_host(record, *codes):
    """A check has advice and a fix only if this host fails it."""
    rows = [row for row in record["tables"]["checks"] if row["result"] == "ok"]
    return {**only(record, *codes), "tables": {**record["tables"], "checks": rows}}


def doctor(product, folder):
    for code, script in UNFIT_GDBS.items():
        if script:
            (folder / code).write_text(f"#!/bin/sh\n{script}\n")
            (folder / code).chmod(0o755)
        yield code, _on_any_host(product.record("doctor", "--gdb", folder / code), code)
    yield "", _on_any_host(product.record("doctor"))
    with Sample("torque/stripped/pbs_server") as sample:
        yield "daemon", _on_any_host(product.record("doctor", "-p", sample.pid), "no-debug-info")


def texts(product, folder):
    yield "", product.record("gdbinit")
    yield "", product.record("man")
    for shell in ("bash", "zsh"):
        yield shell, product.record("completion", shell)


SCENARIOS = {"doctor": doctor, "texts": texts}
