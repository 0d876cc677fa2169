"""What Slurm's knowledge adds: on sample controllers of several releases, and on the real one."""

import shutil
import subprocess

import pytest

from tests.support.planted_leaks import by, records_of
from tests.support.samples import Sample, built
from tests.support.slurm_lab import STRIPPED, WITH_DWARF, SlurmLab

RELEASES = ("2.2.4", "14.03.5", "21.08.8", "24.11.5")


@pytest.mark.parametrize("release", RELEASES)
def test_lost_lists_are_counted_one_by_one(system_gdbext, release):
    with Sample(f"slurm-{release}/slurmctld", "leak", "copies=20", "lost_job_lists=3") as sample:
        scan = system_gdbext("leak-scan", "-p", sample.pid)
    groups = by("name", scan.tables["groups"])
    counts = {name: group["direct_blocks"] for name, group in groups.items()}
    assert counts == {"list of node gres_state_t": sample.truth["orphans"], "list of job gres_state_t": 3}
    lists = groups["list of node gres_state_t"]
    assert (lists["evidence"], lists["guess"]) == ("destructor _gres_node_list_delete", False)
    assert by("name", lists["holds"])["node gres_state_t"]["blocks"] >= sample.truth["orphans"]


@pytest.mark.parametrize("release", RELEASES)
def test_freed_slots_and_spare_nodes_are_no_leaks(system_gdbext, release):
    with Sample(f"slurm-{release}/slurmctld", "copies=20", "copy_in_use") as sample:
        scan, walk = records_of(system_gdbext, ("-p", sample.pid), "leak-scan", "leak-walk job_list")
    assert (scan["status"], scan["summary"]["leaked_blocks"]) == ("clean", 0)
    assert (walk["status"], walk["summary"]["elements"]) == ("clean", 6)


def test_pools_are_split_on_a_stripped_controller(system_gdbext, tmp_path):
    folder = shutil.copytree(built("slurm-2.2.4/slurmctld").parent, tmp_path / "stripped")
    subprocess.run(["strip", *folder.iterdir()], check=True)
    with Sample(folder / "slurmctld", "leak", "copies=20") as sample:
        (group,) = system_gdbext("leak-scan", "-p", sample.pid).tables["groups"]
    assert group["direct_blocks"] == sample.truth["orphans"]
    assert group["name"].startswith("list with destructor slurmctld+0x")


def test_a_spare_node_hides_no_leak_and_a_cached_bitmap_is_none(system_gdbext):
    with Sample("slurm-24.11.5/slurmctld", "lost_elements=300", "cached_bitmaps=5") as sample:
        scan, summary = records_of(system_gdbext, ("-p", sample.pid), "leak-scan", "heap-summary")
    assert [(group["name"], group["blocks"]) for group in scan["tables"]["groups"]] == [("string", 300)]
    assert by("name", summary["tables"]["groups"])["cached bitmap"]["blocks"] == 5


def load(lab):
    for _ in range(6):
        lab.submit("--gres=gpu:2", "-N2")
    lab.run("scancel", lab.submit("--hold"))
    lab.hold_many_jobs(300)
    return len(lab.run("squeue", "-h", "-r", "-t", "all").splitlines())


def test_a_real_controller_has_its_heap_named(gdbext, tmp_path):
    with SlurmLab(tmp_path, WITH_DWARF, slurmd=False) as lab:
        jobs = load(lab)
        core = tmp_path / "core"
        gdbext("snapshot", "-p", lab.pid, "-o", core)
    asked = ("heap-summary", "heap-owners", "leak-walk job_list", "heap-why node_record_table_ptr[1]->name")
    summary, owners, walk, why = records_of(gdbext, (WITH_DWARF.controller, core), *asked)
    assert summary["summary"]["named_bytes"] > 0.99 * summary["summary"]["used_bytes"]
    assert by("name", summary["tables"]["groups"])["struct job_record"]["blocks"] == jobs
    assert by("path", owners["tables"]["owners"])["job_list[*]->details"]["own_blocks"] == jobs
    assert (walk["summary"]["elements"], walk["summary"]["orphans"]) == (jobs, 0)
    assert why["summary"]["owner"] == "node_record_table_ptr[*]->name"


def test_a_stripped_real_controller_still_has_its_jobs_named(system_gdbext, tmp_path):
    with SlurmLab(tmp_path, STRIPPED, slurmd=False) as lab:
        jobs = load(lab)
        owners = by("path", system_gdbext("heap-owners", "-p", lab.pid).tables["owners"])
    assert (owners["job_list[*]"]["name"], owners["job_list[*]"]["own_blocks"]) == ("struct job_record", jobs)


def test_a_healthy_real_controller_has_lost_nothing(system_gdbext, tmp_path):
    with SlurmLab(tmp_path, slurmd=False) as lab:
        load(lab)
        scan = system_gdbext("leak-scan", "-p", lab.pid)
    assert (scan.status, scan.summary["leaked_blocks"]) == ("clean", 0)
