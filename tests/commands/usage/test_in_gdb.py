"""Loading gdbext at gdb's prompt, and finding one's way around it."""

import re
import shutil

import pytest

from gdbext.commands import catalogue
from tests.support.tools import LOADER, ROOT

IN_GDB = {
    name: c
    for name, c in catalogue.commands().items()
    if name not in ("gdbinit", "completion", "man", "profile", "template")
}
LEAKING = ("2.2.4", "leak", "copies=3")
LOST = "45 node gres lists have no owner"
COLOUR = re.compile(r"\x1b\[[0-9;]+mwarning:")


def test_a_bare_clone_loads_twice_by_a_relative_path_before_attaching(gdbext, controller, tmp_path):
    clone = tmp_path / "a clone" / "gdbext"
    shutil.copytree(ROOT / "gdbext", clone, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    sample = controller(*LEAKING)
    with gdbext.prompt(cwd=clone.parent) as gdb:
        assert gdb("source gdbext/init.py") == gdb("source gdbext/init.py") == ""
        assert "no process or core" in gdb("leak-walk node_usage")
        gdb("cd /")
        gdb(f"attach {sample.pid}")
        assert LOST in gdb("leak-walk node_usage")
        assert gdb("print $_gdbext_status").endswith("= 1\n")
        assert "slow Python twin" in gdb("doctor")
        assert "Detach, then: shell " in gdb("snapshot -o core")
        assert gdb("python print([name for name in globals() if 'gdbext' in name])") == "[]\n"


def test_loaded_after_attaching_it_follows_the_daemon_as_it_runs(gdbext, controller, core_of):
    sample = controller(*LEAKING)
    core = core_of(sample)
    with gdbext.prompt("-p", sample.pid) as gdb:
        gdb(f"source {LOADER}")
        assert LOST in gdb("leak-walk node_usage")
        gdb("detach")
        sample.ask("copies 1")
        gdb(f"attach {sample.pid}")
        assert "60 node gres lists have no owner" in gdb("leak-walk node_usage")
        gdb("detach")
        gdb(f"core-file {core}")
        assert LOST in gdb("leak-walk node_usage")


def test_another_script_can_source_it(gdbext, tmp_path):
    (tmp_path / "mine.py").write_text(f"gdb.execute('source {LOADER}')")
    with gdbext.prompt("-x", tmp_path / "mine.py") as gdb:
        assert "no process or core" in gdb("slurm-jobs")


def test_help_lists_every_command_and_each_has_an_example(gdbext):
    overview = gdbext.batch("help gdbext").stdout
    assert re.findall(r"^  ([a-z-]+) ", overview, re.MULTILINE) == list(IN_GDB)
    pages = gdbext.batch(*(f"help {name}" for name in IN_GDB)).stdout
    for command in IN_GDB.values():
        assert f"{command.summary}\nusage: {command.name}" in pages
        assert f"example:\n  {command.example}" in pages


def test_tab_completes_commands_options_values_and_expressions(gdbext, controller):
    expected = {
        "slurm-j": ["slurm-jobs"],
        "slurm-jobs --st": ["slurm-jobs --state", "slurm-jobs --steps"],
        "slurm-jobs --state ru": ["slurm-jobs --state running"],
        "slurm-allocs --by u": ["slurm-allocs --by user"],
        "leak-walk node_u": ["leak-walk node_usage"],
        "slurm-bitmap idle_node_b": ["slurm-bitmap idle_node_bitmap"],
    }
    with gdbext.prompt("-p", controller("14.03.5").pid, "-x", LOADER) as gdb:
        assert {typed: gdb(f"complete {typed}").splitlines() for typed in expected} == expected
        gdb.child.send("slurm-al\t--b\tus\t")
        assert "USER" in gdb("")


@pytest.mark.parametrize(("env", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal_honours_no_color(system_gdbext, controller, env, is_coloured):
    with system_gdbext.prompt("-p", controller(*LEAKING).pid, "-x", LOADER, TERM="xterm", **env) as gdb:
        assert bool(COLOUR.search(gdb("leak-walk node_usage"))) == is_coloured
        assert "\x1b[1" not in gdb("leak-walk node_usage --json")


def test_a_user_s_gdbinit_with_paging_and_other_extensions_changes_nothing(gdbext, controller, tmp_path):
    (tmp_path / ".gdbinit").write_text(
        "set pagination on\nset height 5\nset output-radix 16\nset language c++\nset print elements 2\n"
        "set print address off\nset print pretty on\ndefine hook-stop\necho hooked\\n\nend\n"
        "python gdb.pretty_printers.append(lambda value: 1 / 0)\n"
    )
    sample = controller(*LEAKING)
    usual = gdbext("leak-walk", "node_usage", "-p", sample.pid)
    assert (
        gdbext("leak-walk", "node_usage", "-p", sample.pid, env={"HOME": str(tmp_path)}).tables
        == usual.tables
    )
    commands = (
        "slurm-gres 101",
        "slurm-nodes n1",
        "leak-walk node_usage",
        "slurm-bitmap idle_node_bitmap",
        "heap-owners",
    )
    plain, customised = (
        gdbext.batch(*start, "echo START\\n", *commands, target=("-p", sample.pid))
        for start in ([], [f"source {tmp_path}/.gdbinit"])
    )
    assert LOST in plain.stdout
    assert customised.stdout.partition("START")[2] == plain.stdout.partition("START")[2]


def test_long_output_can_be_quit_at_gdb_s_pager(gdbext, controller):
    with gdbext.prompt("-p", controller("14.03.5", "nodes=200").pid, "-x", LOADER) as gdb:
        gdb("set pagination on")
        gdb("set height 10")
        gdb.child.sendline("slurm-nodes --all")
        gdb.child.expect("RET")
        answer = gdb("q")
        assert "Python" not in answer and "Traceback" not in answer and "n199" not in answer
