"""What the scenarios share."""

from pathlib import Path

from tests.support.samples import Sample, built
from tests.support.tools import wait_for


def settle(pid, running=0):
    """Until its threads have gone to sleep, so that their stacks are the same each time."""

    def is_settled():
        tasks = Path(f"/proc/{pid}/task").glob("*/stat")
        return [task.read_text().rpartition(") ")[2][0] for task in tasks].count("R") == running

    for _ in range(2):
        wait_for(is_settled, "the threads to settle")


def snapshot(product, pid, path):
    """A starved machine may need more than the usual limit."""
    return product.record("snapshot", "-p", pid, "-o", path, "--max-pause", "1m")


def ask(product, target, commands, first=()):
    """Each command is as typed, after `VARIANT: ` if the scenario runs it in several ways."""
    variants, _, lines = zip(*(command.rpartition(": ") for command in commands))
    return zip(variants, product.records(target, *first, *(f"{line} --json" for line in lines)))


def on_snapshot(sample_line, *commands):
    """A command may name the sample's own figures, as in {victim}."""

    def scenario(product, folder):
        with Sample(*sample_line.split()) as sample:
            settle(sample.pid)
            snapshot(product, sample.pid, folder / "core")
        typed = [command.format(**sample.truth) for command in commands]
        return ask(product, (sample.program, folder / "core"), typed)

    return scenario


def run_to_crash(folder, command, switches=()):
    """Under gdb, since a host may send cores elsewhere."""
    (folder / command).write_text(f"{command}\n")
    return f"run {' '.join(switches)} < '{folder / command}' > /dev/null 2>&1"


def on_crash(sample_line, command, *commands):
    def scenario(product, folder):
        name, *switches = sample_line.split()
        return ask(product, [built(name)], commands, [run_to_crash(folder, command, switches)])

    return scenario


def only(record, *codes):
    """Without the findings that depend on the host or on timing, nor the status that follows from them."""
    kept = {
        part: [each for each in record[part] if each["code"] in codes] for part in ("findings", "unchecked")
    }
    return {**{key: value for key, value in record.items() if key != "status"}, **kept}
