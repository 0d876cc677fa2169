"""One copy of gdbext, the checkout or a release, reached only as a user reaches it."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.tools import GDBS, ROOT, need

EXIT_CODES = {"clean": 0, "findings": 1, "incomplete": 3}
_STATUS = "status is "


class Product:
    def __init__(self, root, folder):
        """It runs in `folder`, as `python -m` would prefer a gdbext in the working directory."""
        self.root, self.folder, self.gdb = root, folder, folder / "gdb"
        # Whether this host has libc's debug info must not change a record.
        self.gdb.write_text(
            f'#!/bin/sh\nexec {need(GDBS["system"].path)} -iex "set debug-file-directory /none" "$@"\n'
        )
        self.gdb.chmod(0o755)

    @classmethod
    def released(cls, commit, folder):
        archive = subprocess.run([need("git"), "-C", ROOT, "archive", commit], capture_output=True)
        if archive.returncode:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{commit} is missing; fetch the history")
        root = folder / "release"
        root.mkdir()
        subprocess.run(["tar", "-x", "-C", root], input=archive.stdout, check=True)
        subprocess.run(["make", "-s", "-C", root], check=True)
        return cls(root, folder)

    def _start(self, line, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GDBEXT_")}
        ours = {"GDBEXT_GDB": str(self.gdb), "GDBEXT_DEBUG": "1", "LC_ALL": "C.UTF-8", "COLUMNS": "1000"}
        return subprocess.Popen(
            list(map(str, line)),
            env={**inherited, **ours, **variables},
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )

    def start_python(self, *arguments, **variables):
        return self._start([sys.executable, *arguments], PYTHONPATH=str(self.root), **variables)

    def start(self, *arguments, **variables):
        return self.start_python("-m", "gdbext", *arguments, **variables)

    def shell(self, *arguments, **variables):
        return finished(self.start(*arguments, **variables))

    def record(self, command, *arguments):
        return record_of(self.start(command, "--json", *arguments))

    def batch(self, target, *lines):
        """`target` is gdb's own arguments."""
        script = [f"source {self.root}/gdbext/init.py", *lines]
        options = [part for line in script for part in ("-ex", line)]
        return finished(self._start([self.gdb, "-nx", "-batch", *target, *options]))

    def records(self, target, *lines):
        """From one gdb, whose start is most of the cost: a record for each line that ends in --json."""
        script = []
        for line in lines:
            script += [line, *[f'printf "{_STATUS}%d\\n", $_gdbext_status'] * line.endswith("--json")]
        done = self.batch(target, *script)
        output = done.stdout.splitlines()
        found = [json.loads(line) for line in output if line.startswith('{"')]
        statuses = [int(line[len(_STATUS) :]) for line in output if line.startswith(_STATUS)]
        assert len(found) == len(script) - len(lines), done.stderr[-2000:]
        assert statuses == [EXIT_CODES[record["status"]] for record in found]
        return found

    def manual(self):
        return "\n".join(page.read_text() for page in sorted((self.root / "docs").rglob("*.md")))


def finished(process):
    with process:
        try:
            output, errors = process.communicate(timeout=180)
        finally:
            process.kill()
    assert "Traceback" not in errors, errors
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def record_of(process):
    done = finished(process)
    assert done.stdout.count("\n") == 1, f"exit {done.returncode} without one line of JSON: {done.stderr}"
    record = json.loads(done.stdout)
    assert done.returncode == EXIT_CODES[record["status"]]
    return record
