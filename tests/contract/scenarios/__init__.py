"""Samples, healthy and faulty, and the commands to run on each.

A scenario takes a product and a folder, and yields (variant, record). Once a release has recorded one, it
must keep its name and its faults.
"""

from tests.contract.scenarios import daemons, growth, heap, real_slurm, seg, set_up, slurm, stored, triage

ALL = {
    name: scenario
    for family in (slurm, real_slurm, heap, growth, triage, daemons, seg, set_up, stored)
    for name, scenario in family.SCENARIOS.items()
}


def run(name, product, folder):
    """The records, by (scenario, command, variant)."""
    found = {}
    for variant, record in ALL[name](product, folder):
        # The stored formats are no command's, and go by their scenario's name.
        key = name, record.get("command", name), variant
        assert key not in found, key
        found[key] = record
    return found
