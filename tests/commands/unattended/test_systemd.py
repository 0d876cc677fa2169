"""The units that gdbext and its manual give, under a real systemd and around a real slurmctld."""

import json
import os
import re
import subprocess
import sys
import textwrap

import pytest

from tests.support.slurm_lab import SlurmLab
from tests.support.systemd import Systemd
from tests.support.tools import ROOT, wait_for


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(
        ["make", "-s", "install", f"PREFIX={prefix}", f"PYTHON={sys.executable}"], cwd=ROOT, check=True
    )
    return prefix / "bin"


@pytest.fixture
def lab(tmp_path):
    with SlurmLab(tmp_path / "lab", slurmd=False) as lab:
        lab.run("scontrol", "shutdown", "slurmctld")
        lab.controller.wait(60)
        yield lab


@pytest.fixture
def systemd(namespaces, installed, lab, tmp_path):
    with Systemd(tmp_path, f"{installed}:{os.environ['PATH']}") as systemd:
        settings = f"Environment=SLURM_CONF={lab.environment('controller')['SLURM_CONF']}\nTimeoutStopSec=70"
        systemd.add("slurmctld.service", f"[Service]\nExecStart={lab.build.controller} -D\n{settings}\n")
        yield systemd


def start(systemd, lab):
    systemd.control("daemon-reload")
    systemd.control("start", "slurmctld")
    wait_for(lambda: "UP" in lab.run("scontrol", "ping", check=False), "the controller")


def verdicts(systemd):
    reports = (systemd.lib / "gdbext/slurmctld").glob("*.json")
    return [json.loads(each.read_text())["summary"]["verdict"] for each in reports]


def test_the_sentry_waits_for_the_daemon_keeps_its_hang_and_stops_well(system_gdbext, systemd, lab):
    unit = "gdbext-sentry@slurmctld"
    systemd.add("gdbext-sentry@.service", system_gdbext.run("template", "unit").stdout)
    systemd.control("set-environment", "GDBEXT_SENTRY_OPTIONS=--every 0.5s")
    systemd.control("start", unit)
    start(systemd, lab)
    systemd.has_said("watching")
    systemd.control("kill", "--kill-who=main", "--signal=STOP", "slurmctld")
    assert wait_for(lambda: verdicts(systemd), "the incident") == ["stuck"]
    systemd.control("stop", unit)
    assert (systemd.value(unit, "Result"), systemd.value(unit, "NRestarts")) == ("success", "0")


def test_a_stop_captures_a_stuck_daemon_and_not_a_healthy_one(system_gdbext, systemd, lab):
    systemd.add("slurmctld.service.d/gdbext.conf", system_gdbext.run("template", "stop").stdout)
    start(systemd, lab)
    systemd.control("stop", "slurmctld")
    assert (verdicts(systemd), systemd.value("slurmctld", "Result")) == ([], "success")
    start(systemd, lab)
    systemd.control("kill", "--kill-who=main", "--signal=STOP", "slurmctld")
    systemd.control("stop", "slurmctld")
    assert (verdicts(systemd), systemd.value("slurmctld", "Result")) == (["stuck"], "success")
    start(systemd, lab)
    lab.run("scontrol", "shutdown", "slurmctld")
    wait_for(lambda: systemd.value("slurmctld", "ActiveState") == "inactive", "its end")
    assert "-p is empty" not in systemd.log.read_text()


@pytest.mark.parametrize("ending", ["stopped", "by itself"])
def test_the_manual_s_unit_for_the_guard_lasts_as_long_as_the_controller(installed, systemd, lab, ending):
    unit = textwrap.dedent(
        re.search(r"    \[Service\]\n(    .*\n)+", (ROOT / "docs/slurm-guard.md").read_text())[0]
    )
    client = f"/usr/bin/env SLURM_CONF={lab.environment()['SLURM_CONF']} {lab.build.clients}/"
    for theirs, ours in (
        ("/usr/local/bin", installed),
        ("/usr/sbin/slurmctld", lab.build.controller),
        ("/usr/bin/scontrol", client + "scontrol"),
    ):
        unit = unit.replace(theirs, str(ours))
    systemd.add("slurmctld.service.d/override.conf", unit)
    start(systemd, lab)
    systemd.has_said("[nothing-to-guard]")
    wait_for(lambda: systemd.inside("pidof", "sleep").stdout, "the guard to have ended")
    lab.submit("--hold")
    assert systemd.value("slurmctld", "SubState") == "running"
    if ending == "stopped":
        systemd.control("stop", "slurmctld")
    else:
        lab.run("scontrol", "shutdown", "slurmctld")
        wait_for(lambda: systemd.value("slurmctld", "SubState") != "running", "the unit to notice")
    assert systemd.value("slurmctld", "Result") == "success"
    wait_for(lambda: systemd.inside("pidof", "slurmctld", "gdb").returncode, "the controller and gdb to end")
