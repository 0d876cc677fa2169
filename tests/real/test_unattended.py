"""sentry and fleet on a real cluster, and the manual's way from nothing to an alert."""

import contextlib
import os
import re
import resource
import shlex
import signal
import subprocess
import time

from tests.support import slurm_faults as faults
from tests.support.fleets import installed, sshd
from tests.support.samples import core_in
from tests.support.sentries import MONITORING, Sentry, samples_in
from tests.support.slurm_lab import SlurmLab
from tests.support.slurm_load import Clients
from tests.support.tools import ROOT, wait_for


def test_a_controller_is_left_alone_until_it_hangs_and_then_crashes(tmp_path):
    with faults.piped_log() as log, contextlib.ExitStack() as stack:
        settings = [f"SlurmctldLogFile={log[0]}", "MessageTimeout=100"]
        lab = stack.enter_context(faults.cluster(settings=settings, accounting=False, slurmd=False))
        resource.prlimit(lab.pid, resource.RLIMIT_CORE, [resource.getrlimit(resource.RLIMIT_CORE)[1]] * 2)
        sentry = stack.enter_context(Sentry(lab.folder / "slurmctld.pid", tmp_path, every="2s"))
        with Clients(lab, 1) as busy:
            time.sleep(12)
        assert busy.lab.succeeds("sinfo") and not os.listdir(sentry.folder)
        with faults.blocked_log(lab, *log):
            hang = sentry.incident()
        assert hang["summary"]["verdict"] == "stuck" and log[0] in hang["findings"][0]["message"]
        assert hang["summary"]["threads"]["queue_lengths"]["rpc"] > 0
        sentry.has_said("has passed")

        os.kill(lab.pid, signal.SIGABRT)
        lab.controller.wait()
        core_in(lab.folder)
        assert sentry.incident(2)["summary"]["verdict"] == "crashed" and len(sentry.files("core")) == 2
        lab.start_controller()
        sentry.has_said(f"watching slurmctld (pid {lab.pid})")


def test_the_manuals_way_to_an_alert(system_gdbext, tmp_path):
    """Its own lines, with paths moved into a folder. systemctl is played by running the units' own commands."""
    page = (ROOT / "docs/monitoring.md").read_text()
    environment = system_gdbext.environment(**installed(tmp_path))
    environment["PATH"] += f":{MONITORING}/usr/bin"
    for folder in ("etc/systemd/system", "etc/default", "etc/prometheus", "var/lib/node_exporter"):
        (tmp_path / folder).mkdir(parents=True)
    with SlurmLab(tmp_path / "lab", nodes=2, slurmd=False) as lab, contextlib.ExitStack() as stack:
        resource.prlimit(lab.pid, resource.RLIMIT_CORE, [resource.getrlimit(resource.RLIMIT_CORE)[1]] * 2)

        def here(line):
            line = re.sub(
                r"(?<![\w/])(?=/etc/|/var/lib/)", str(tmp_path), line.replace("-p %i", "-p slurmctld")
            )
            line = line.replace("-p slurmctld", "-p $$MAINPID").replace("$$MAINPID", str(lab.pid))
            return re.sub(r"%i|%N", "slurmctld", line)

        def run(line):
            return subprocess.run(here(line), shell=True, env=environment, capture_output=True, text=True)

        def command_of(unit):
            return re.search(
                r"^Exec\w+=[-+]*(.*)", (tmp_path / "etc/systemd/system" / unit).read_text(), re.M
            )[1]

        *setting_up, listing = re.findall(r"^    (\S.*)", page, re.MULTILINE)
        for line in setting_up:
            if line.startswith("systemctl enable"):
                name, _, value = (tmp_path / "etc/default/gdbext-sentry-slurmctld").read_text().partition("=")
                words = shlex.split(here(command_of("gdbext-sentry@.service")).replace(f"${name}", value))
                sentry = stack.enter_context(
                    subprocess.Popen(words, env=environment, stdout=subprocess.DEVNULL)
                )
                stack.callback(sentry.kill)
            elif not line.startswith("systemctl"):
                done = run(line)
                assert done.returncode == 0, (line, done.stdout, done.stderr)
        textfile = tmp_path / "var/lib/node_exporter/gdbext.prom"
        wait_for(textfile.exists, "the first metrics")
        assert samples_in(textfile.read_text())["sentry_last_incident_timestamp_seconds"] == 0
        with faults.stopped(lab.pid):
            assert run(command_of("slurmctld.service.d/gdbext.conf")).returncode == 1
            assert run(setting_up[-1]).returncode == 2
        assert "process-stopped" in run(listing).stdout


def test_a_hung_epilog_on_some_nodes_is_one_row(system_gdbext, tmp_path):
    with contextlib.ExitStack() as stack:
        quick = ["MessageTimeout=2", "KillWait=1"]
        labs = [stack.enter_context(faults.cluster(settings=quick, accounting=False)) for _ in range(3)]
        for number, lab in enumerate(labs, 1):
            (tmp_path / f"n{number}.pid").symlink_to(lab.folder / "slurmd.pid")
        sentry = stack.enter_context(Sentry(labs[0].slurmd.pid, tmp_path))
        time.sleep(1)
        for lab in labs[::2]:
            stack.enter_context(faults.hung_script(lab))
        kept = sentry.incident()
        line = ["-R", "exec", "-w", "n[1-3]", "triage", "-p", tmp_path / "%h.pid"]
        result = system_gdbext("fleet", *line, env=installed(tmp_path))
        assert [(row["nodes"], row["verdict"]) for row in result.tables["groups"]] == [
            ("n[1,3]", "findings"),
            ("n2", "clean"),
        ]
        assert result.finding("stuck-completing")["signature"] == kept["summary"]["signature"]
        with sshd(tmp_path) as options:
            line = [f"--options={options}", "-w", "n2", "triage", "-p", tmp_path / "n2.pid"]
            assert system_gdbext.run("fleet", *line).stdout.startswith("No problem found on 1 node.")
