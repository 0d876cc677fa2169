"""triage, from end to end."""

import json
import re
import stat
import subprocess

import pytest

from tests.support.crashing import core_of
from tests.support.launcher import records
from tests.support.samples import Sample, built
from tests.support.slurm_lab import WITH_DWARF

SECRETS = {
    "script": "SCRIPT7f3a91",
    "environment": "TOKEN5be20c",
    "submit line": "COMMENT88d1e4",
    "job name": "NAME41c9aa",
    "account": "acct6e0b17",
    "home": "user93d5f2",
    "overrun": "Zq8Xk2Wv",
}


@pytest.fixture
def confiding_core(patient, tmp_path, monkeypatch):
    """A controller that knows every secret, and that a string of one of them has brought down."""
    monkeypatch.setenv("API_TOKEN", SECRETS["environment"])
    job = ("-J", SECRETS["job name"], "-A", SECRETS["account"], "--comment", SECRETS["submit line"], "--hold")
    controller = patient(first_job=job)
    controller.lab.submit("--hold", script=f"echo {SECRETS['script']}")
    (field,) = controller.numbers("&((job_record_t *) job_list->head->data)->details")
    controller.write(field, int.from_bytes(SECRETS["overrun"].encode(), "little"))
    controller.provoke("scontrol", "show", "job")
    home = tmp_path / "home" / SECRETS["home"]
    home.mkdir(parents=True)
    return controller.core().rename(home / f"core.{SECRETS['account']}")


def test_planted_secrets_reach_no_rendering(system_gdbext, confiding_core, tmp_path):
    with open(confiding_core, "rb") as core:
        held = core.read()
    assert all(secret.encode() in held for kind, secret in SECRETS.items() if kind != "home")
    page = tmp_path / "page.html"
    done = system_gdbext.batch(
        f"triage --all --html {page}", "triage --json", target=[WITH_DWARF.controller, confiding_core]
    )
    launched = system_gdbext("triage", "-c", confiding_core)
    plain = system_gdbext("triage", "-c", confiding_core, "--no-redact")
    spelled = hex(int.from_bytes(SECRETS["overrun"].encode(), "little"))
    posted = [done.stdout[done.stdout.index("crashed.") :], page.read_text(), json.dumps(launched.record)]
    for command in ("triage", "crash-explain"):
        for kind in ("nagios", "prometheus"):
            posted.append(system_gdbext.run(command, "-c", confiding_core, "--format", kind).stdout)
            assert "gdbext" in posted[-1].lower()
    for secret in (*SECRETS.values(), spelled[:12]):
        assert not [text for text in posted if secret in text], secret

    job, unredacted = (each.tables["crash_involved"][0] for each in (launched, plain))
    assert (job["id"], job["name"], unredacted["name"]) == ("1", "[redacted]", SECRETS["job name"])
    assert re.fullmatch(r"user-\w{8}", job["user"])
    assert job["user"] == records(done.stdout)[0]["tables"]["crash_involved"][0]["user"]
    assert (plain.summary["crash"]["value"], plain.record["target"]["core"]) == (spelled, str(confiding_core))


def test_a_healthy_controller_is_clean_and_its_page_is_self_contained(system_gdbext, patient, tmp_path):
    controller, page = patient(), tmp_path / "page.html"
    result = system_gdbext("triage", "-p", controller.pid, "--watch", "60", "--html", page)
    version = subprocess.check_output([controller.lab.build.controller, "-V"], text=True).split()[-1]
    assert (result.summary["verdict"], result.summary["version"], result.summary["load"]["jobs"]) == (
        "clean",
        version,
        3,
    )
    assert [row["section"] for row in result.tables["sections"]] == [
        "daemon",
        "threads",
        "checks",
        "heap",
        "resources",
    ]
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    markup = page.read_text()
    assert not re.search(r"<script|<link|src=|href=|url\(", markup)
    assert all(part in markup for part in ('title="n4: ', 'class="bar"', "<details>", "No problem found"))


def test_any_program_gets_its_crash_first(gdbext, tmp_path):
    done = gdbext.run("triage", "-c", core_of("64/crashes", "chain", tmp_path / "run"))
    assert done.returncode == 1
    assert done.stdout.startswith("crashes crashed.\n\nerror: NULL pointer: `task->queue->limits` is NULL")
    assert re.findall(r"^== (\w+) ==$", done.stdout, re.MULTILINE) == [
        "Daemon",
        "Crash",
        "Threads",
        "Heap",
        "Resources",
    ]


def test_a_stuck_process_under_gdb(system_gdbext):
    with Sample("faults/64/hangs", "abandon", "waiters=2") as sample:
        result = system_gdbext("triage", "-p", sample.pid, "--attach", "--watch", "0.3")
    assert (result.summary["verdict"], result.findings[0]["section"]) == ("stuck", "threads")
    assert result.summary["heap"]["used_blocks"] > 0


def test_one_failing_section_does_not_stop_the_others(system_gdbext, tmp_path):
    core = core_of("64/crashes", "chain", tmp_path / "run")
    sabotage = (
        "python import os, gdbext.triage.ticket.heap as m; m.HeapBrief = None; del os.environ['GDBEXT_DEBUG']"
    )
    done = system_gdbext.batch(sabotage, "triage --json", target=[built("faults/64/crashes"), core])
    (record,) = records(done.stdout)
    statuses = {row["section"]: row["status"] for row in record["tables"]["sections"]}
    assert statuses == {
        "daemon": "clean",
        "crash": "findings",
        "threads": "clean",
        "heap": "incomplete",
        "resources": "clean",
    }
    assert [gap["code"] for gap in record["unchecked"]] == ["internal-error"]


@pytest.mark.parametrize("page", ["absent/page.html", "run", "run/core"])
def test_a_bad_path_for_the_page_is_refused_and_no_core_is_overwritten(system_gdbext, tmp_path, page):
    core = core_of("64/crashes", "chain", tmp_path / "run").rename(tmp_path / "run/core")
    done = system_gdbext.run("triage", "-c", core, "--html", tmp_path / page)
    assert (done.returncode, done.stdout) == (2, "")
    assert str(tmp_path / page) in done.stderr
    assert core.read_bytes().startswith(b"\x7fELF")


def test_a_leak_of_node_gres_lists_is_explained(system_gdbext, controller):
    result = system_gdbext("triage", "--no-watch", "-p", controller("2.2.4", "leak", "copies=500").pid)
    explanation = result.finding("node-gres-lists-leaked")
    assert (result.finding("leak")["severity"], explanation["severity"]) == ("warning", "note")
    assert "500 discarded copies" in explanation["message"] and "2.2.5" in explanation["advice"]
