"""Input as an administrator types or pastes it, and output where it goes."""

import gzip
import json
import os
import re
import shutil
import subprocess

import pexpect
import pytest

from gdbext.base.errors import UsageError
from gdbext.linux import processes
from tests.support.cgroups import PidsCgroup
from tests.support.launcher import Result, records
from tests.support.samples import Sample, built, gcore
from tests.support.slurm_lab import SlurmLab
from tests.support.tools import LOADER, pack


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Jobs 1 and 2 hold nodes, 3 waits for 1, and 4 is an array of 60 records. It has 61 nodes."""
    with SlurmLab(tmp_path_factory.mktemp("lab"), nodes=60, slurmd=False) as lab:
        lab.submit("--gres=gpu:2", "-w", "n1", "-A", "physics")
        lab.wait_until(lab.submit("-w", "n1", "-J", "a long name " * 25), "CONFIGURING")
        lab.submit("--dependency=afterok:1", "--mem=2G", "-t", "90", "-N3")
        lab.hold_many_jobs(60)
        lab.run("scontrol", "update", "nodename=n59", "state=down", "reason=" + "no power " * 30)
        lab.core = gcore(lab.pid, lab.folder / "core")
        yield lab


def said(gdbext, lab, *lines):
    return gdbext.batch(*lines, target=(lab.build.controller, lab.core))


def test_a_pipe_gets_every_row_and_a_ticket_stays_short(system_gdbext, lab):
    jobs = system_gdbext.run("slurm-jobs", "-c", lab.core, env={"TZ": "CET-1"}).stdout
    assert len(re.findall(r"^4_", jobs, re.MULTILINE)) == 60 and "a long name " * 24 in jobs
    assert sum(len(line) > 130 for line in jobs.splitlines()) == 1
    assert re.search(r"file was written at [-\d :]+ CET \(\+0100\)\.\n$", jobs)
    assert (
        "Dependency afterok:1" in jobs and "\nn60 " in system_gdbext.run("slurm-nodes", "-c", lab.core).stdout
    )
    assert "more; see them" in system_gdbext.run("slurm-jobs", "-c", lab.core, "--limit", "5").stdout
    assert "more; see them" in system_gdbext.run("triage", "-c", lab.core).stdout


@pytest.mark.parametrize("width", [60, 80, 132])
def test_tables_fit_the_terminal(system_gdbext, lab, width):
    line = [
        system_gdbext.gdb.path,
        "-nx",
        "-q",
        lab.build.controller,
        str(lab.core),
        "-x",
        str(LOADER),
        "-iex",
        "set pagination off",
    ]
    commands = [
        "echo START\\n",
        "slurm-jobs",
        "slurm-nodes",
        "slurm-nodes -R",
        "slurm-allocs",
        "slurm-gres",
        "quit",
    ]
    line += [part for command in commands for part in ("-ex", command)]
    child = pexpect.spawn(
        line[0], line[1:], env={**os.environ, "NO_COLOR": "1"}, dimensions=(50, width), encoding="utf-8"
    )
    printed = child.read().replace("\r", "").partition("START\n")[2]
    rows = [row for row in printed.splitlines() if "  " in row]
    assert len(rows) > 80 and max(map(len, rows)) <= width and "Down, drained or failing: n59" in printed


def test_ids_in_every_form(system_gdbext, lab):
    forms = {
        **dict.fromkeys(
            ("1 3", "'1, 3'", "JobId=1 -j 3", "1 --state all 3", "1.batch,3", "[1,3]"), ("1", "3")
        ),
        **dict.fromkeys(("4_[1,5,10]", "4_[1,5-10:5%2]", "4_1 4_[5,10].0"), ("4_1", "4_10", "4_5")),
        **dict.fromkeys(
            ("'Submitted batch job 3'", "'3;lab'", "3,999", "--reason dependency", "--min-nodes 3"), ("3",)
        ),
        **dict.fromkeys(
            ("-A physics -A nosuch", "-w 'n1 n2' -n 'wr*'", "-t cf --partition 'main*' -A PHYSICS"), ("1",)
        ),
        "-t R": (),
        "-t CF -t S --user 'root(0)' --user nobody": ("1", "2"),
        "--older-than 1d": (),
    }
    found = records(said(system_gdbext, lab, *(f"slurm-jobs {form} --json" for form in forms)).stdout)
    ours = [tuple(sorted(row["shown_id"] for row in record["tables"]["jobs"])) for record in found]
    assert dict(zip(forms, ours)) == forms
    noted = [each["names"] for record in found for each in record["findings"] if each["code"] == "not-found"]
    assert lab.run("squeue", "-hs") == ""  # no node has booted
    assert noted == [["1.batch"], ["4_[5,10].0"], ["999"], ["nosuch"]]


def test_a_wrong_name_is_named_with_the_nearest(system_gdbext, lab):
    guesses = {
        "slurm-jobs --user nobdy": "nobody",
        "slurm-jobs --partition mian": "main",
        "slurm-nodes n600": "n60",
        "slurm-nodes -t iddle": "idle",
        "slurm-jobs -t pendng": "pending",
        "slurm-jobs --reason Dependancy": "Dependency",
        "slurm-jobs --sort aeg": "age",
        "slurm-jobs --jsno": "--json",
        "gdbext slurm-job": "slurm-jobs",
    }
    assert re.findall(r"Did you mean (\S+)\?", said(system_gdbext, lab, *guesses).stderr) == list(
        guesses.values()
    )


def test_the_questions_that_follow(system_gdbext, lab):
    lines = ("slurm-jobs 3", "slurm-gres 2", "slurm-jobs -t R", "gdbext slurm-allocs --by account --json")
    done = said(
        system_gdbext, lab, *lines, "slurm-gres -u nobody --json", "slurm-allocs --partition live --json"
    )
    for words in (
        "waits for   Dependency afterok:1",
        "2,048 MB a node",
        "limit of 1:30:00",
        "hold no gres",
        "2 more are CONFIGURING",
    ):
        assert words in done.stdout
    by_account, nobodys, live = records(done.stdout)
    assert {row["account"]: row["gres_allocated"] for row in by_account["tables"]["allocations"]} == {
        "physics": {"gpu": 2},
        "(none)": {},
    }
    assert not nobodys["tables"]["job_gres"] and (live["summary"]["cpus"], live["summary"]["jobs"]) == (8, 0)


def test_steps_that_the_batch_host_manages_are_not_passed_off_as_none(system_gdbext, lab):
    flip, ask = "set var $job(2)->bit_flags ^= 1UL << 41", "slurm-jobs --steps --json"  # STEPMGR_ENABLED
    before, after = records(system_gdbext.batch(ask, flip, ask, flip, target=("-p", lab.pid)).stdout)
    assert not before["findings"]
    assert [(each["code"], each["job_ids"]) for each in after["findings"]] == [("steps-elsewhere", [2])]


def test_a_script_may_still_have_a_variable_called_job(gdbext, lab):
    lines = ("p $job(1)->job_id", "set $job = $job(2)", "p $job->job_id", "set $node = 7", "p $node")
    if gdbext.name == "newest":
        lines = (
            lines[0],
            'python for name in ("job", "node"): gdb.set_convenience_variable(name, None)',
            *lines[1:],
        )
    done = said(gdbext, lab, *(line.replace("$job(2)", "$_gdbext_job(2)") for line in lines))
    assert (done.returncode, re.findall(r"= (\d+)$", done.stdout, re.MULTILINE)) == (0, ["1", "2", "7"])


def test_tab_and_pipe_in_gdb(gdbext, lab):
    with gdbext.prompt(lab.build.controller, lab.core) as prompt:
        prompt(f"source {LOADER}")
        assert "heap-owners job_list" in prompt("complete heap-owners job_l")
        assert prompt("complete slurm-jobs --node n1,n6").split("\n")[:-1] == [
            f"slurm-jobs --node n1,{n}" for n in ("n6", "n60")
        ]
        assert "--partition main" in prompt("complete gdbext slurm-nodes --partition m")
        assert f"{lab.folder}/core" in prompt(f"complete triage --html {lab.folder}/cor")
        if gdbext.name != "8.2":  # which has no `pipe`
            assert prompt("pipe slurm-jobs | grep -c ^4_").strip() == "60"
        assert "more; see them" in prompt("slurm-jobs")


def test_the_python_api_helps_a_script(gdbext, lab, tmp_path):
    (tmp_path / "script.py").write_text(
        "from gdbext import api\n"
        "job = next(api.slurm_list(gdb.parse_and_eval('job_list'), 'struct job_record'))\n"
        "print('billed', job.number('billable_tres') == float(gdb.parse_and_eval('$job(1)->billable_tres')) > 0)\n"
        "print('nodes', api.read('$job(3)').follow().follow('details').number('min_nodes'))\n"
        "wrong = (lambda: job.number('jobid'), lambda: job.text('details.work_dir'))\n"
        "for ask in (*wrong, lambda: api.slurm_list(gdb.parse_and_eval('*job_list'), 'int')):\n"
        "    try: ask()\n"
        "    except api.Error as error: print(error)\n"
    )
    done = said(gdbext, lab, f"source {tmp_path}/script.py")
    for words in ("billed True", "nodes 3", "Did you mean job_id?", '.follow("details")', "no pointer"):
        assert words in done.stdout, done.stdout + done.stderr


def test_a_line_to_paste_names_the_attached_process(system_gdbext):
    with Sample("faults/64/hangs") as sample:
        assert (
            f"snapshot -p {sample.pid} -o x"
            in system_gdbext.batch("snapshot -o x", target=("-p", sample.pid)).stderr
        )


def test_a_daemon_in_every_form(lab, tmp_path):
    pid, helper = lab.pid, lab.slurmscriptd
    for form in (
        f" {pid}\n",
        f"{helper} {pid}",
        f"{lab.folder}/slurmctld.pid",
        f"Main PID: {pid} (slurmctld)",
        f"MainPID={pid}",
    ):
        assert processes.find(form) == pid
    program = shutil.copy(built("faults/64/hangs"), tmp_path / f"daemon{os.getpid()}")
    with Sample(program) as sample:
        assert processes.find(str(program)) == processes.find(f"{program.name}.service") == sample.pid
        (tmp_path / "old.pid").write_text(f"{sample.pid}\n")
        os.utime(tmp_path / "old.pid", (0, 0))
        refused = {
            f"{tmp_path}/old.pid": "is stale",
            "": "is empty",
            f"{pid} {sample.pid}": "several",
            str(lab.core): "with -c",
        }
        for form, words in {
            **refused,
            program.name.replace("ae", "ea"): f"Did you mean {program.name}",
        }.items():
            with pytest.raises(UsageError, match=words):
                processes.find(form)


def test_a_unit_is_found_by_its_cgroup():
    with PidsCgroup() as above:
        unit = above.folder / f"other-name{os.getpid()}.service"
        unit.mkdir()
        try:
            with Sample("faults/64/hangs") as sample:
                (unit / "cgroup.procs").write_text(str(sample.pid))
                assert processes.find(unit.name) == sample.pid
        finally:
            unit.rmdir()


def test_the_command_line_as_other_tools_take_it(system_gdbext, tmp_path):
    with Sample("faults/64/hangs") as sample:
        core = gcore(sample.pid, tmp_path / "core")
        for line in (
            ["-p", sample.pid, "heap-summary"],
            ["heap-summary", sample.program, core],
            ["leak-diff", core, core],
            ["heap-summary", "--core=~/core"],
        ):
            assert (
                Result(system_gdbext.run(*line, "--json", env={"HOME": str(tmp_path)})).record["target"][
                    "pid"
                ]
                == sample.pid
            )
        refused = {
            "jobs": "Did you mean slurm-jobs?",
            "squeue -u root": "Did you mean slurm-jobs?",
            f"slurm-jobs -p main -p {sample.pid}": "use --partition",
            "triage -c core --debug-dir /nosuch": "not a folder",
            f"snapshot -p {sample.pid} -o x.zst": "zstd --rm",
            f"snapshot -p {sample.pid} -o -": "to a pipe",
        }
        for line, words in refused.items():
            done = system_gdbext.run(*line.split(), cwd=tmp_path)
            assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert os.listdir(tmp_path) == ["core"]
    packed = pack("zstd", core.read_bytes())
    (tmp_path / "whole").write_bytes(packed)
    for given in ("- < whole", "<(zstd -dc whole)"):
        line = f"{' '.join(system_gdbext.command_line('heap-summary', '--json', '-c'))} {given}"
        done = subprocess.run(
            ["bash", "-c", line],
            cwd=tmp_path,
            env=system_gdbext.environment(),
            capture_output=True,
            text=True,
        )
        assert Result(done).status == "clean"
    snapshot = tmp_path / "snapshot"
    with Sample("faults/64/hangs") as sample:
        system_gdbext("snapshot", "-p", sample.pid, "-o", snapshot)
    packed = pack("zstd", snapshot.read_bytes())
    (tmp_path / "cut").write_bytes(packed[: len(packed) * 9 // 10])
    advice = {gap["advice"] for gap in system_gdbext("heap-summary", "-c", tmp_path / "cut").unchecked}
    assert advice == {"Its packed file is cut short, so copy that again."}


def test_a_watch_file_as_people_keep_it(system_gdbext, tmp_path):
    with Sample("faults/64/hangs") as sample:
        system_gdbext(
            "leak-watch", "-p", sample.pid, "--every", "100ms", "--count", "4", "-o", tmp_path / "watch"
        )
        text = (tmp_path / "watch").read_text()
        (tmp_path / "packed").write_bytes(gzip.compress(text.encode()))
        assert (
            "no sample can be added"
            in system_gdbext.run("leak-watch", "-p", sample.pid, "-o", tmp_path / "packed").stderr
        )
    lines, expected = (
        text.splitlines(keepends=True),
        system_gdbext("leak-watch", "--read", tmp_path / "watch").record,
    )
    alike = [(text * 2).encode(), "".join(lines[::-1]).encode(), text.replace("\n", "\r\n").encode("utf-16")]
    for data in (
        *alike,
        f"Here is the file:\n\n{text}".encode(),
        gzip.compress(text.encode()),
        pack("zstd", text.encode()),
    ):
        (tmp_path / "other").write_bytes(data)
        assert system_gdbext("leak-watch", "--read", tmp_path / "other").record == expected
    for broken in (
        re.sub("(.{76})", "\\1\n", text),
        "\n".join(json.dumps(json.loads(line), indent=2) for line in lines),
    ):
        (tmp_path / "other").write_text(broken)
        done = system_gdbext.run("leak-watch", "--read", tmp_path / "other")
        assert done.returncode == 2 and "broken up" in done.stderr
