"""The launcher's own words, and its output in a terminal, a pipe and an old locale."""

import re
import shlex
import shutil
import subprocess

import pexpect
import pytest

import gdbext as package
from gdbext.commands import catalogue, parsing
from tests.support.samples import Sample, build_id, built, gcore

COMMANDS = catalogue.commands()


def test_help_and_version(gdbext):
    assert re.findall(r"^  ([a-z-]+) ", gdbext.run("--help").stdout, re.MULTILINE) == list(COMMANDS)
    assert "example:\n  gdbext slurm-jobs" in gdbext.run("help", "slurm-jobs").stdout
    assert gdbext.run("--version").stdout == f"gdbext {package.__version__}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_example_parses(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "before.core").touch()
    words = shlex.split(re.split(" [>|]", parsing.launcher_example(COMMANDS[name]))[0])
    assert words[:2] == ["gdbext", name]
    parsing.parser_for(COMMANDS[name], in_launcher=True).parse_args(words[2:])
    assert words.count("-p") + words.count("-c") <= 1
    if COMMANDS[name].needs.has_target:
        parsing.parser_for(COMMANDS[name], in_launcher=False).parse_args(COMMANDS[name].example.split()[1:])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "usage: gdbext"),
        (("slurm-job",), "Did you mean slurm-jobs?"),
        (("slurm-jobs",), "needs either -p PID or -c CORE"),
        (("slurm-jobs", "--limit", "0", "-p", "1"), "not a whole number above 0"),
        (("slurm-jobs", "--sta", "R", "-p", "1"), "unrecognized arguments"),
        (("triage", __file__), "not an ELF file"),
        (("triage", "no-such-daemon"), "no process is called"),
    ],
)
def test_wrong_usage_exits_2_and_prints_nothing_to_stdout(system_gdbext, arguments, words):
    done = system_gdbext.run(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


def test_long_tables_are_cut_on_request_and_never_in_json(system_gdbext, controller, core_of):
    core = core_of(controller("14.03.5", "nodes=100"))

    def shown(*options):
        text = system_gdbext.run("slurm-nodes", "-c", core, *options).stdout
        assert "\x1b" not in text
        return len(re.findall(r"^n\d+ ", text, re.MULTILINE)), "more; see them with --all" in text

    assert [shown(), shown("--limit", "3"), shown("--all")] == [(100, False), (3, True), (100, False)]
    assert len(system_gdbext("slurm-nodes", "-c", core, "--limit", "3").tables["nodes"]) == 100


def test_the_text_is_the_same_without_tabulate(system_gdbext, controller, core_of):
    sample = controller("24.11.5", "stepless")
    core = core_of(sample)
    with_it = system_gdbext.run("slurm-gres", "-c", core).stdout
    without = system_gdbext.batch(
        "python import sys; sys.modules['tabulate'] = None", "slurm-gres", target=(sample.program, core)
    )
    assert "DEVICES" in with_it
    assert without.stdout.endswith(with_it)


def test_a_narrow_terminal_wraps_prose_and_keeps_every_number(system_gdbext, controller):
    line = system_gdbext.command_line(
        "leak-walk", "node_usage", "-p", controller("2.2.4", "leak", "copies=99").pid
    )
    environment = system_gdbext.environment(NO_COLOR="1")
    text = pexpect.spawn(line[0], line[1:], env=environment, dimensions=(24, 40), encoding="utf-8").read()
    assert "1,485" in text
    assert max(map(len, text[text.index("warning:") :].splitlines())) <= 40


def test_a_closed_pipe_ends_it_quietly(gdbext, controller):
    sample = controller("14.03.5", "nodes=3000")
    line = gdbext.command_line("slurm-nodes", "--all", "-p", sample.pid)
    with subprocess.Popen(
        line, env=gdbext.environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as ours:
        ours.stdout.read(10)
        ours.stdout.close()
        assert (ours.stderr.read(), ours.wait()) == (b"", 141)
    assert sample.state() == "S"


def test_in_the_c_locale_hostile_text_and_odd_paths_work(gdbext, controller, core_of, tmp_path):
    core = core_of(controller("14.03.5", "hostile_name")).rename(tmp_path / "cœur de nuit")
    old = {"LC_ALL": "C", "LANG": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = gdbext.run("slurm-jobs", "--all", "-c", core, env=old)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.isascii() and "\\x1b" in done.stdout and "\x1b" not in done.stdout
    assert gdbext("slurm-jobs", "-c", core, env=old).record["target"]["core"] == str(core)


def test_debug_files_in_a_folder_of_one_s_own(gdbext, tmp_path):
    shutil.copytree(built("slurm-14.03.5/slurmctld").parent, tmp_path / "sbin")
    program = tmp_path / "sbin/slurmctld"
    identity = build_id(program)
    debug = tmp_path / "débug files/.build-id" / identity[:2] / f"{identity[2:]}.debug"
    debug.parent.mkdir(parents=True)
    subprocess.run(["objcopy", "--only-keep-debug", program, debug], check=True)
    subprocess.run(["strip", program], check=True)
    with Sample(program) as sample:
        core = gcore(sample.pid, tmp_path / "core")
    assert gdbext("slurm-jobs", "-c", core).unchecked_codes == {"no-debug-info"}
    target = ("-c", core, "--debug-dir", tmp_path / "débug files")
    assert gdbext("slurm-jobs", *target).summary["jobs"] == 6
    assert gdbext("leak-diff", core, "--interval", "1h", *target).status == "clean"
