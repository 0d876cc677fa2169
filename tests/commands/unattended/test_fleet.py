"""fleet on samples, through ClusterShell's local worker and a real sshd, and on reports that were saved."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fleets import installed, sshd
from tests.support.launcher import Gdbext, Result
from tests.support.samples import Sample
from tests.support.slurm_lab import HOST
from tests.support.tools import wait_for

HANGS = "faults/64/hangs"


def folded(result):
    return [(row["verdict"], row["nodes"]) for row in result.tables["groups"]]


@contextlib.contextmanager
def nodes(folder, **modes):
    with contextlib.ExitStack() as stack:
        samples = {node: stack.enter_context(Sample(HANGS, *mode.split())) for node, mode in modes.items()}
        for node, sample in samples.items():
            (folder / f"{node}.pid").write_text(f"{sample.pid}\n")
        yield samples


@contextlib.contextmanager
def reports_of_900_nodes(folder):
    """For the manual."""
    with Sample(HANGS) as healthy, Sample(HANGS, "deadlock") as stuck:
        clean, bad = (Gdbext()("triage", "--no-watch", "-p", each.pid).record for each in (healthy, stuck))
    (folder / "reports").mkdir()
    for number in set(range(1, 901)) - {500, 501}:
        record = bad if number == 17 or 203 <= number <= 210 else clean
        record["target"]["host"] = f"node{number:03}.cluster"
        (folder / f"reports/{number}.json").write_text(json.dumps(record))
    yield None


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Of a run on six nodes, and that run's own record."""
    folder = tmp_path_factory.mktemp("fleet")
    line = [
        "-R",
        "exec",
        "-w",
        "n[01-06]",
        "--save",
        folder / "saved",
        "triage",
        "-p",
        folder / "%h.pid",
        "--no-watch",
    ]
    with nodes(folder, n01="", n02="deadlock", n03="", n04="deadlock waiters=2", n05="relock"):
        return folder / "saved", Gdbext()(
            "fleet", *line, "--html", folder / "map.html", env=installed(folder)
        )


def test_results_fold_by_cause_with_the_worst_first(saved):
    folder, result = saved
    assert folded(result) == [
        ("stuck", "n[02,04]"),
        ("stuck", "n05"),
        ("failed", "n06"),
        ("clean", "n[01,03]"),
    ]
    assert result.finding("deadlock")["nodes"] == "n[02,04]" and result.unchecked_codes == {"node-failed"}
    assert "there is no file" in result.unchecked[0]["message"]
    page = (folder.parent / "map.html").read_text()
    assert page.count('<i class="error" title') == 3 and "<script" not in page
    assert json.loads((folder / "n01.json").read_text())["target"]["host"] == os.uname().nodename


def test_a_folder_folds_as_the_run_did_and_misses_no_node(system_gdbext, saved):
    folder, result = saved
    again = system_gdbext("fleet", "--read", folder, "-w", "n[01-07]")
    assert folded(again) == [*folded(result)[:-1], ("missing", "n07"), folded(result)[-1]]
    first = system_gdbext.run("fleet", "--read", folder).stdout.splitlines()[0]
    assert first == "n[02,04]: hangs is stuck; 1 more stuck, 1 failed, 2 clean"
    assert system_gdbext.run("fleet", "--read", folder, "--format", "nagios").returncode == 2


def test_reports_as_pdsh_ansible_and_editors_leave_them(system_gdbext, saved, tmp_path):
    clean, stuck = ((saved[0] / f"{node}.json").read_text() for node in ("n01", "n02"))
    (tmp_path / "pdsh.out").write_text(
        f"a1: Welcome\na1: {clean}a2: {stuck}a3: {stuck[:500]}\na4: ssh: connect to host a4 port 22: No route to host\n"
        "pdsh@head: a4: ssh exited with exit code 255\n"
    )
    (tmp_path / "b1").write_text(json.dumps({"rc": 1, "stdout": stuck, "stderr": ""}))
    (tmp_path / "b2").write_text(json.dumps({"unreachable": True, "msg": "Failed to connect"}))
    (tmp_path / "c1.json").write_text(json.dumps(json.loads(clean), indent=2).replace("\n", "\r\n"), "utf-16")
    (tmp_path / "c2.json").write_text(stuck[:-200])
    (tmp_path / "c3.json").touch()
    (tmp_path / "c4.json").write_text(clean.replace('"findings": [', '"findings": [7, '))
    result = system_gdbext("fleet", "--read", tmp_path)
    assert folded(result)[:2] == [("stuck", "a2,b1"), ("unreachable", "b2")] and folded(result)[-1] == (
        "clean",
        "a1,c1",
    )
    assert result.summary["outcomes"]["failed"] == 5


def test_a_node_that_fails_does_not_keep_its_earlier_report(system_gdbext, saved, tmp_path):
    shutil.copy(saved[0] / "n01.json", tmp_path / "n1.json")
    line = ["-R", "exec", "-w", "n1", "--save", tmp_path, "triage", "-p", "no-such-daemon"]
    system_gdbext("fleet", *line, env=installed(saved[0].parent))
    assert folded(system_gdbext("fleet", "--read", tmp_path)) == [("failed", "n1")]


@pytest.mark.parametrize("options", [["-b"], []])
def test_the_failures_in_a_real_clush_s_output_count(system_gdbext, saved, tmp_path, options):
    script = f"cd {saved[0]}; case %h in n[12]) cat n01.json;; n3) cat n02.json; exit 1;; "
    script += "n4) echo no >&2;; *) exit 2;; esac"
    with open(tmp_path / "all", "w") as output:
        clush = [Path(sys.executable).with_name("clush"), "-R", "exec", "-w", "n[1-6]", *options, script]
        subprocess.run(clush, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    result = system_gdbext("fleet", "--read", tmp_path / "all")
    assert folded(result) == [("stuck", "n3"), ("failed", "n[5-6]"), ("failed", "n4"), ("clean", "n[1-2]")]


def test_failures_in_a_loop_and_in_a_second_file_count(system_gdbext, saved, tmp_path):
    clean = json.loads((saved[0] / "n01.json").read_text())
    east, west = (json.dumps({**clean, "target": {"host": f"n1.{site}"}}) for site in ("east", "west"))
    refused = "ssh: connect to host n3 port 22: Connection refused"
    (tmp_path / "loop").write_text(f"{east}\ngdbext: no process is called slurmd\n{refused}\n{west}\n")
    outcomes = system_gdbext("fleet", "--read", tmp_path / "loop").summary["outcomes"]
    assert (outcomes["clean"], outcomes["failed"], outcomes["unreachable"]) == (2, 1, 1)
    (tmp_path / "n1.triage.json").write_text(east)
    (tmp_path / "n1.leak.json").touch()
    files = [word for each in tmp_path.glob("n1.*") for word in ("--read", each)]
    assert folded(system_gdbext("fleet", *files, "-w", "n1"))[0] == ("failed", "n1")


def test_a_node_with_only_gdb_is_sent_gdbext(tmp_path):
    """Under the oldest gdb's own Python, which is then the only one."""
    tools, gdbext = tmp_path / "bin", Gdbext("8.2")
    tools.mkdir()
    for tool in ("sh", "cat", "head", "tar", "gzip", "mktemp", "rm", "sleep"):
        (tools / tool).symlink_to(shutil.which(tool))
    (tools / "gdb").symlink_to(gdbext.gdb.path)
    (tmp_path / "scratch").mkdir()
    environment = {"PATH": str(tools), "TMPDIR": str(tmp_path / "scratch"), "GDBEXT_GDB": "gdb"}
    with nodes(tmp_path, n1="deadlock"):
        line = ["-R", "exec", "-w", "n1", "--send", "hang-explain", "--no-watch", "-p", tmp_path / "%h.pid"]
        assert Gdbext()("fleet", *line, env=environment).codes == {"deadlock"}
    assert not os.listdir(tmp_path / "scratch")


def test_through_a_real_sshd(system_gdbext, tmp_path):
    with sshd(tmp_path) as options, Sample(HANGS, "deadlock") as sample:
        line = [f"--options={options}", "-w", "up,down", "hang-explain", "--no-watch", "-p", sample.pid]
        assert folded(system_gdbext("fleet", *line)) == [("findings", "up"), ("unreachable", "down")]


def test_through_a_gateway(system_gdbext, tmp_path):
    (tmp_path / "topology.conf").write_text(f"[routes]\n{HOST}: gateway\ngateway: up,down\n")
    environment = {"CLUSTERSHELL_GW_PYTHON_EXECUTABLE": sys.executable}
    with sshd(tmp_path) as options, Sample(HANGS, "deadlock") as sample:
        line = [f"--options={options}", "--topology", tmp_path / "topology.conf", "-w", "up,down"]
        result = system_gdbext(
            "fleet", *line, "hang-explain", "--no-watch", "-p", sample.pid, env=environment
        )
    assert folded(result) == [("findings", "up"), ("unreachable", "down")]


def test_a_slow_node_and_ctrl_c_are_never_clean_and_leave_nothing_behind(system_gdbext, tmp_path):
    line = ["-R", "exec", "-w", "n[1-2]", "hang-explain", "--watch", "10min", "-p", tmp_path / "%h.pid"]
    mark = f"{tmp_path}/n2.pid".encode()

    def still_runs():
        for each in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if mark in each.read_bytes():
                    return True
        return False

    with nodes(tmp_path, n1="", n2="pipe waiters=2") as samples:
        environment = installed(tmp_path)
        slow = system_gdbext("fleet", "--timeout", "1s", "-x", "n1", *line, env=environment)
        assert (slow.status, folded(slow)) == ("incomplete", [("slow", "n2")])
        wait_for(lambda: not still_runs(), "the slow node's command to end", 20)

        command = system_gdbext.command_line("fleet", "--json", "--save", tmp_path / "saved", *line)
        settings = {"env": system_gdbext.environment(**environment), "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, start_new_session=True, **settings) as fleet:
            wait_for((tmp_path / "saved/n1.json").exists, "the first report")
            os.killpg(fleet.pid, signal.SIGINT)
            printed = fleet.communicate(timeout=20)[0]
        result = Result(subprocess.CompletedProcess(command, fleet.returncode, printed, ""))
        assert folded(result) == [("interrupted", "n2"), ("clean", "n1")] and result.status == "incomplete"
        wait_for(lambda: not still_runs(), "the command to end", 20)
        assert samples["n2"].state() == "S"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-w n1 slurm-guard --repair -p slurmctld", "may write"),
        ("-w n1 leak-trace -p slurmd", "may write"),
        ("-w n1 snapshot -p slurmd -o x", "only the commands that read"),
        ("-w n1 triage -p slurmd --attach", "--attach"),
        ("-w n1 triage", "needs either -p"),
        ("-w n1 tirage -p slurmd", "Did you mean triage"),
        ("-w n[1- triage -p slurmd", "ClusterShell"),
        ("-w n1 -x n1 triage -p slurmd", "names 0 nodes"),
        ("triage -p slurmd", "needs either -w"),
        ("--read nowhere", "there is no nowhere"),
    ],
)
def test_what_fleet_refuses(system_gdbext, line, words):
    done = system_gdbext.run("fleet", "-R", "exec", *line.split())
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_without_clustershell_it_says_what_to_install(saved):
    done = Gdbext("8.2").run("fleet", "-R", "exec", "-w", "n1", "triage", "-p", "slurmd")
    assert done.returncode == 2 and "clustershell package" in done.stderr
    assert Gdbext("8.2")("fleet", "--read", saved[0]).summary["nodes"] == 6
