"""The sample pbs_server and schedd."""

from tests.contract.scenarios.steps import on_crash, on_snapshot
from tests.support.samples import Sample

TIGHT = "--base-budget 100kB --job-budget 500 --cluster-budget 1kB"


def torque(layout, switches, *more):
    return on_snapshot(f"torque/{layout}/pbs_server {switches}", "torque-check", *more)


def condor(build, switches, *more):
    return on_snapshot(f"condor/{build}/condor_schedd {switches}", "condor-check", *more)


def emptied_queue(product, folder):
    with Sample("condor/64/condor_schedd", "jobs=10000", "clusters=10") as sample:
        sample.ask("remove")
        yield "", product.record("condor-check", "-p", sample.pid)


SCENARIOS = {
    "torque-2.5": torque("2.5", "", "triage"),
    "torque-6.1": torque("6.1", ""),
    "torque-growth": torque("2.5", "closed=20 lose_strings=3000 lose_arrays=500 miscount", "triage"),
    "torque-states": torque("2.5", "miscount_states other_version"),
    "torque-chain": torque("2.5", "bad_next"),
    "torque-freed": torque("6.1", "freed_name"),
    "torque-busy": torque("6.1", "mid_update"),
    "torque-stripped": torque("stripped", ""),
    "torque-crash": on_crash("torque/2.5/pbs_server", "crash", "crash-explain"),
    "condor": condor("64", "", "triage", f"tight: condor-check {TIGHT}"),
    "condor-growth": condor(
        "64", "ghosts=40 value_bytes=2000000 keep=60 lose=30 limit_mb=200", "heap-summary"
    ),
    "condor-emptied": emptied_queue,
    "condor-hidden": condor("hidden", ""),
    "condor-crash": on_crash("condor/64/condor_schedd", "crash", "crash-explain"),
}
