"""A sentry that runs beside a test's daemon, and the tools that read what it writes."""

import json
import signal
import subprocess

from tests.support.launcher import Gdbext
from tests.support.tools import CACHE, need, wait_for

MONITORING = CACHE / "monitoring"


class Sentry:
    def __init__(self, daemon, folder, *options, every="0.5s", wrapper=()):
        self.folder, self.log = folder / "incidents", folder / "sentry.log"
        folder.mkdir(exist_ok=True)
        line = Gdbext().command_line("sentry", "-p", daemon, "--dir", self.folder, "--every", every, *options)
        with open(self.log, "w") as log:
            self.process = subprocess.Popen(
                [*wrapper, *line, "--json"],
                env=Gdbext().environment(),
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.has_said("watching")

    def has_said(self, words, times=1):
        def is_said():
            assert self.process.poll() is None, self.log.read_text()
            return self.log.read_text().count(words) >= times

        wait_for(is_said, f"sentry to say `{words}`", 120)

    def files(self, suffix):
        return sorted(self.folder.glob(f"*.{suffix}"), key=lambda path: path.stat().st_mtime_ns)

    def incident(self, number=1):
        self.has_said("; see ", number)
        return json.loads(self.files("json")[number - 1].read_text())

    def end(self):
        """Its own record."""
        self.process.send_signal(signal.SIGTERM)
        return json.loads(self.process.communicate(timeout=60)[0])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()


def promtool(*arguments, **settings):
    done = subprocess.run(
        [need(f"{MONITORING}/usr/bin/promtool"), *arguments], capture_output=True, text=True, **settings
    )
    assert done.returncode == 0, done.stdout + done.stderr


def samples_in(text):
    """By name and labels, less the two that every series has. promtool must accept it."""
    promtool("check", "metrics", input=text)
    found = {}
    for line in (line for line in text.splitlines() if line.startswith("gdbext_")):
        series, _, value = line.rpartition(" ")
        name, _, labels = series.rstrip("}").partition("{")
        own = [
            each.partition("=")[2].strip('"')
            for each in labels.split(",")
            if not each.startswith(("command=", "program="))
        ]
        found[" ".join([name.removeprefix("gdbext_"), *own])] = float(value)
    return found
