"""Completion in real shells, and the man page."""

import subprocess

import pexpect
import pytest

from gdbext.commands import catalogue
from tests.support.tools import need


@pytest.mark.parametrize(("shell", "bare"), [("bash", "--norc"), ("zsh", "-f")])
def test_tab_completes_commands_options_values_and_files(system_gdbext, tmp_path, shell, bare):
    (tmp_path / "script").write_text(system_gdbext.run("completion", shell).stdout)
    (tmp_path / "night.core").touch()
    with pexpect.spawn(
        need(shell), [bare], cwd=tmp_path, encoding="utf-8", env={"HOME": str(tmp_path)}
    ) as child:
        child.sendline("""PATH=/usr/bin:/bin; source ./script; gdbext() { echo "ran<$*>"; }; echo "load"ed""")
        child.expect("loaded")
        child.sendline("gdbext slurm-j\t--stat\tru\t-c nig\t-p slurmc\t")
        child.expect_exact("ran<slurm-jobs --state running -c night.core -p slurmctld>")
        assert child.isalive()


def test_the_man_page_is_valid_and_has_every_command(system_gdbext):
    page = system_gdbext.run("man").stdout
    shown = subprocess.run(
        [need("groff"), "-man", "-Tascii", "-P-cbou", "-ww"], input=page, capture_output=True, text=True
    )
    assert shown.stderr == ""
    assert all(f"\n   {name}\n" in shown.stdout for name in catalogue.commands())
