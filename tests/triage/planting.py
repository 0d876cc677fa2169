"""Planting faults in a throwaway controller, by writing to its memory."""

import re
import resource
import subprocess

from tests.support.tools import wait_for


class Patient:
    """The controller of a SlurmLab, which it is about to lose."""

    def __init__(self, lab):
        self.lab = lab
        self.pid = lab.pid
        hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.prlimit(self.pid, resource.RLIMIT_CORE, (hard, hard))

    def numbers(self, *expressions):
        """As gdb itself evaluates them."""
        line = ["gdb", "-nx", "-batch", "-p", str(self.pid)]
        line += [part for each in expressions for part in ("-ex", f"print/x (unsigned long) ({each})")]
        done = subprocess.run(line, capture_output=True, text=True)
        found = [int(number, 16) for number in re.findall(r"^\$\d+ = (0x\w+)", done.stdout, re.MULTILINE)]
        assert len(found) == len(expressions), done.stderr
        return found

    def read(self, address, size=8):
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            memory.seek(address)
            return int.from_bytes(memory.read(size), "little")

    def write(self, address, value, size=8):
        with open(f"/proc/{self.pid}/mem", "r+b", buffering=0) as memory:
            memory.seek(address)
            memory.write(value.to_bytes(size, "little"))

    def provoke(self, client, *arguments):
        """Start a client that may never get its answer. The lab ends it."""
        return self.lab._spawn(
            [f"{self.lab.build.clients}/{client}", *map(str, arguments)], "client", "client.log"
        )

    def core(self, seconds=60):
        wait_for(lambda: self.lab.controller.poll() is not None, "the controller to crash", seconds)
        return next(self.lab.folder.rglob("core*"))
