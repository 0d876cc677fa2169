"""Each way to install gives a gdbext that works from outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.samples import Sample, gcore
from tests.support.slurm_lab import STRIPPED, SlurmLab
from tests.support.tools import GDBS, ROOT, need

OLD = GDBS["8.2"]
OUTSIDE = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHONPATH", "GDBEXT"))}


def run(*command, cwd="/", check=True, **env):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env={**OUTSIDE, **env}, capture_output=True, text=True
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a repository of its own, with nothing built."""
    folder = tmp_path_factory.mktemp("clone")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for step in ("init", "add .", "-c user.name=gdbext -c user.email=gdbext@localhost commit -m all"):
        run("git", *step.split(), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def built(clone, tmp_path_factory):
    """The sdist, and the wheel made from it."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, clone)
    return {kind: next(folder.glob(pattern)) for kind, pattern in (("wheel", "*.whl"), ("sdist", "*.tar.gz"))}


@pytest.fixture(scope="module")
def works(tmp_path_factory):
    """Checks a launcher's results against the sample's own, and returns the result of each of doctor's checks."""
    with Sample("slurm-2.2.4/slurmctld", "leak", "copies=4") as sample:
        core = gcore(sample.pid, tmp_path_factory.mktemp("core") / "core")
    with SlurmLab(tmp_path_factory.mktemp("lab"), STRIPPED, 2, slurmd=False) as lab:
        job, stripped = lab.submit("--hold"), gcore(lab.pid, core.with_name("stripped"))

    def check(launcher, **env):
        def record(*arguments):
            return json.loads(run(launcher, *arguments, "--json", check=False, **env).stdout)

        assert record("leak-walk", "node_usage", "-c", core)["summary"]["orphans"] == 4 * 15
        assert [row["job_id"] for row in record("slurm-jobs", "-c", stripped)["tables"]["jobs"]] == [job]
        assert record("leak-scan", "-c", core)["summary"]["leaked_blocks"] >= 4 * 15
        return {row["check"]: row["result"] for row in record("doctor")["tables"]["checks"]}

    return check


def install(what, folder, python=sys.executable, **env):
    if python == sys.executable:
        run(python, "-m", "venv", "--without-pip", folder)
        run(python, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile", what, **env)
    else:
        run(python, "-m", "venv", folder)
        run(folder / "bin/pip", "install", "--no-compile", what, **env)
    return folder / "bin/gdbext"


def test_a_wheel_needs_no_compiler_and_loads_into_a_gdb_with_another_python(built, works, tmp_path):
    assert re.search(r"-py3-none-linux_\w+\.whl$", built["wheel"].name)
    launcher = install(built["wheel"], tmp_path / "a vénv", CC="/nonexistent")
    checks = works(launcher)
    assert (checks["heap kernel"], checks["packages"]) == ("ok", "ok")
    assert (tmp_path / "a vénv/share/man/man1/gdbext.1").exists()
    assert list((tmp_path / "a vénv").glob("lib/*/site-packages/gdbext-*/**/LICENSE"))

    (tmp_path / ".gdbinit").write_text(run(launcher, "gdbinit", LC_ALL="C.UTF-8").stdout)
    with Sample("slurm-2.2.4/slurmctld", "leak", "copies=2") as sample:
        for gdb in GDBS.values():
            line = [need(gdb.path), "-batch", "-p", sample.pid, "-ex", "leak-walk node_usage"]
            assert (
                "30 node gres lists have no owner" in run(*line, HOME=str(tmp_path), LC_ALL="C.UTF-8").stdout
            )


@pytest.mark.parametrize("gdb", [GDBS["system"], OLD], ids=["Debian 12", "as RHEL 8"])
def test_the_readme_s_line_needs_no_pip(clone, works, tmp_path, gdb):
    line = re.search(r"^    sudo (make install)", (ROOT / "README.md").read_text(), re.MULTILINE)[1].split()
    python = need(OLD.python) if gdb is OLD else "/usr/bin/python3"
    run(*line, f"PREFIX={tmp_path}", f"PYTHON={python}", cwd=clone)
    assert works(tmp_path / "bin/gdbext", GDBEXT_GDB=gdb.path)["heap kernel"] == "ok"
    run("make", "uninstall", "clean", f"PREFIX={tmp_path}", cwd=clone)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_an_sdist_on_python_3_6_compiles_the_kernel(built, works, tmp_path):
    launcher = install(built["sdist"], tmp_path / "venv", need(OLD.python))
    checks = works(launcher, GDBEXT_GDB=OLD.path)
    assert (checks["heap kernel"], checks["packages"]) == ("ok", "ok")


def test_a_git_url_without_a_compiler_runs_on_the_twin_until_doctor_s_fix(clone, works, tmp_path):
    launcher = install(f"git+file://{clone}", tmp_path / "venv", CC="/nonexistent")
    assert works(launcher)["heap kernel"] == "warning"
    findings = json.loads(run(launcher, "doctor", "--json", check=False).stdout)["findings"]
    run("sh", "-c", next(finding["fix"] for finding in findings if finding["code"] == "kernel-missing"))
    assert works(launcher)["heap kernel"] == "ok"


@pytest.fixture(scope="module")
def bundle(clone, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "gdbext"
    run(sys.executable, clone / ".ci/bundle/make.py", path)
    return path


def test_the_bundle_needs_only_gdb_and_python_3_6(bundle, works, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(need(OLD.python))
    (tmp_path / "bin/gdb").symlink_to(OLD.path)
    bare = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), "XDG_DATA_HOME": ""}
    checks = works(bundle, **bare)
    assert (checks["heap kernel"], checks["packages"]) == ("ok", "ok")
    assert run(bundle, "gdbinit", **bare).stdout.startswith(f"source {tmp_path}/.local/share/gdbext/")

    with zipfile.ZipFile(bundle) as archive:
        assert len([name for name in archive.namelist() if name.endswith("LICENSE")]) == 3
        archive.extractall(tmp_path / "unpacked")
    for machine, named in (("x86_64", "X86-64"), ("aarch64", "AArch64")):
        kernel = tmp_path / f"unpacked/gdbext/heap/kernel/libscan-{machine}.so"
        needs = run("readelf", "--file-header", "--dynamic", "--dyn-syms", kernel).stdout
        assert named in needs and "scan_walk" in needs and "NEEDED" not in needs and "GLIBC" not in needs


def test_the_bundle_works_with_no_home_and_leaves_nothing(bundle, works, tmp_path):
    homeless = {"XDG_DATA_HOME": "/dev/null/none", "TMPDIR": str(tmp_path)}
    assert works(bundle, **homeless)["heap kernel"] == "ok"
    refused = run(bundle, "gdbinit", check=False, **homeless)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert not list(tmp_path.iterdir())


def test_make_demo_shows_the_leak_and_the_null_array(clone):
    shown = " ".join(run("make", "demo", cwd=clone).stdout.split())
    assert "9,900 node gres lists have no owner" in shown
    assert "will crash in gres_plugin_job_clear when job 107 ends" in shown
