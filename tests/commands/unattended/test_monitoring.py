"""The formats for Nagios and Prometheus, and the shipped files, against the tools that read them."""

import re
import shutil
import subprocess
import urllib.request

import pytest

from tests.support.samples import Sample, built
from tests.support.sentries import MONITORING, Sentry, promtool, samples_in
from tests.support.slurm_lab import free_port
from tests.support.tools import need, wait_for

HANGS = "faults/64/hangs"
# As in the Monitoring Plugins' guidelines.
STATUS = re.compile(r"GDBEXT (OK|WARNING|CRITICAL|UNKNOWN) - [^|]+ \|( [a-z0-9_]+=[\d.]+(s|B)?;;;0(;\d+)?)+")


def nagios(gdbext, *arguments):
    done = gdbext.run(*arguments, "--format", "nagios")
    status, *details = done.stdout.splitlines()
    assert STATUS.fullmatch(status), status
    assert STATUS.fullmatch(status)[1] == ("OK", "WARNING", "CRITICAL", "UNKNOWN")[done.returncode]
    assert not any("|" in line for line in details)
    return done.returncode, status, details


def test_each_state_of_nagios(gdbext):
    with (
        Sample(HANGS) as healthy,
        Sample(HANGS, "deadlock") as stuck,
        Sample("safety/filler", "blocks=5000") as leaky,
    ):
        assert nagios(gdbext, "triage", "-p", healthy.pid)[0] == 0
        code, status, details = nagios(gdbext, "hang-explain", "--no-watch", "-p", stuck.pid)
        assert code == 2 and "deadlock" in status and details[0].endswith("[deadlock]")
        code, status, _ = nagios(gdbext, "leak-scan", "-p", leaky.pid)
        assert code == 1 and f" heap_leaked_blocks={leaky.truth['lost_blocks']};" in status


def test_incomplete_and_wrong_usage_are_unknown(system_gdbext):
    with Sample(HANGS, "pipe", "waiters=2") as sample:
        assert nagios(system_gdbext, "hang-explain", "--no-watch", "-p", sample.pid)[0] == 3
        for wrong in (
            ["triage", "-p", "no|such"],
            ["triage", "--jsno"],
            ["slurm-jobs", "-p", sample.pid],
            ["tirage"],
        ):
            done = system_gdbext.run(*wrong, "--format=nagios")
            assert done.returncode == 3 and re.fullmatch(r"GDBEXT UNKNOWN - [^|\n]+\n", done.stdout), (
                done.stdout
            )
        assert system_gdbext.run("triage", "-p", "nosuch", "--format", "prometheus").returncode == 2
        assert system_gdbext.run("triage", "-p", sample.pid, "--json", "--format", "text").returncode == 2
        assert system_gdbext.run("heap-summary", "-p", sample.pid, "--format", "JSON").stdout.startswith(
            '{"schema"'
        )


def test_a_daemons_text_breaks_neither_format(system_gdbext, tmp_path):
    program = shutil.copy(built(HANGS), tmp_path / 'a"b\\|c\n<i>é')
    with Sample(program, "deadlock") as sample:
        assert "<" not in nagios(system_gdbext, "triage", "--no-watch", "-p", sample.pid)[1]
        text = system_gdbext.run("triage", "--no-watch", "-p", sample.pid, "--format", "prometheus").stdout
    assert samples_in(text)["findings_by_code error deadlock"] == 1


def test_every_reading_command_on_a_controller(system_gdbext, controller, core_of):
    sample = controller("14.03.5", "leak", "copies=20")
    core = core_of(sample)
    names = (
        "triage",
        "slurm-jobs",
        "slurm-nodes",
        "slurm-check",
        "heap-summary",
        "leak-scan",
        "crash-explain",
    )
    lines = [f"{name} --format {kind}" for name in names for kind in ("json", "prometheus")]
    printed = system_gdbext.batch(*lines, target=[sample.program, core]).stdout
    _, *parts = re.split(r'^(\{"schema".*\n)', printed, flags=re.MULTILINE)
    found = {name: samples_in(text) for name, text in zip(names, parts[1::2])}
    assert len(found) == len(names) and all("findings error" in each for each in found.values())
    jobs = sum(count for name, count in found["slurm-jobs"].items() if name.startswith("jobs "))
    assert jobs == found["triage"]["load jobs"] == int(re.search(r'"jobs": (\d+)', parts[2])[1])
    assert found["leak-scan"]["heap_leaked_bytes"] == found["triage"]["heap_leaked_bytes"] > 0


def test_a_scrape_through_node_exporter(system_gdbext, tmp_path):
    address, exporter = f"127.0.0.1:{free_port()}", need(f"{MONITORING}/usr/bin/prometheus-node-exporter")
    line = [
        exporter,
        f"--web.listen-address={address}",
        "--collector.disable-defaults",
        "--collector.textfile",
    ]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def scrape():
        try:
            return opener.open(f"http://{address}/metrics").read().decode()
        except OSError:
            return ""

    options = ("--textfile", tmp_path / "sentry.prom", "--check-every", "1h")
    with Sample(HANGS) as sample, Sentry(sample.pid, tmp_path, *options):
        (tmp_path / "cron.prom").write_text(
            system_gdbext.run("triage", "-p", sample.pid, "--format", "prometheus").stdout
        )
        wait_for((tmp_path / "sentry.prom").exists, "sentry's first turn")
        with subprocess.Popen(
            [*line, f"--collector.textfile.directory={tmp_path}"], stderr=subprocess.DEVNULL
        ) as server:
            try:
                page = wait_for(scrape, "node_exporter")
            finally:
                server.kill()
    assert "\nnode_textfile_scrape_error 0\n" in page
    for command in ("sentry", "triage"):
        assert f'gdbext_verdict{{command="{command}",program="hangs",verdict="clean"}} 1\n' in page
    rules = system_gdbext.run("template", "alerts").stdout
    assert not [name for name in re.findall(r"gdbext_\w+", rules) if f"\n{name}{{" not in page]


RULE_TESTS = """
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gdbext_sentry_open_incidents{program="slurmctld", instance="a"}', values: 0+0x19 1+0x4}
      - {series: 'gdbext_sentry_last_incident_timestamp_seconds{program="slurmctld", instance="a"}', values: 0+0x24}
      - {series: 'gdbext_sentry_timestamp_seconds{program="slurmctld", instance="a"}', values: 0+60x24}
      - {series: 'gdbext_sentry_daemon_up{program="slurmctld", instance="a"}', values: 1+0x24}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 18m, exp_samples: []}
      - expr: count by (alertname) (ALERTS)
        eval_time: 22m
        exp_samples: [{labels: '{alertname="GdbextIncident"}', value: 1}]
"""


def test_the_alert_rules_fire_on_an_incident_and_not_before(system_gdbext, tmp_path):
    (tmp_path / "alerts.yml").write_text(system_gdbext.run("template", "alerts").stdout)
    (tmp_path / "tests.yml").write_text(RULE_TESTS)
    promtool("check", "rules", "alerts.yml", cwd=tmp_path)
    promtool("test", "rules", "tests.yml", cwd=tmp_path)


@pytest.mark.parametrize("name", ["unit", "stop"])
def test_systemd_accepts_a_template(system_gdbext, tmp_path, name):
    text = system_gdbext.run("template", name).stdout
    unit = tmp_path / ("gdbext-sentry@slurmctld.service" if name == "unit" else "daemon.service")
    unit.write_text(text if name == "unit" else f"[Service]\nExecStart=/bin/true\n{text}")
    done = subprocess.run([need("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
