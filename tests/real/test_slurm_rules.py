"""Each rule of slurm-check fires when its fault is written into a throwaway, real controller."""

import pytest

from gdbext.daemons.slurm.ctld.checks.run import RULES
from tests.support import launcher
from tests.support.slurm_lab import HOST, SlurmLab
from tests.support.tools import wait_for

NAMES = """
set $jobs = job_list
set $stepped = (struct job_record *)$jobs->head->data
set $wide = (struct job_record *)$jobs->head->next->data
set $beside = (struct job_record *)$jobs->head->next->next->data
set $step = (step_record_t *)$stepped->step_list->head->next->data
set $n1 = node_record_table_ptr[$N1]
set $n1_gpus = (gres_node_state_t *)((gres_state_t *)$n1->gres_list->head->data)->gres_data
set $live_gpus = (gres_node_state_t *)((gres_state_t *)node_record_table_ptr[$LIVE]->gres_list->head->data)->gres_data
set $gpus = (gres_job_state_t *)((gres_state_t *)$wide->gres_list_alloc->head->data)->gres_data
set $step_gpus = (gres_job_state_t *)((gres_state_t *)$stepped->gres_list_alloc->head->data)->gres_data
set $usage = (node_use_record_t *)$USAGE
set $part = (struct part_res_record *)$PARTS
set $row = ($part->part_ptr == $wide->part_ptr ? $part : $part->next)->row
"""
# What is overwritten, with what, and the code that must result.
FAULTS = [
    ("$jobs->count", "7", "list-count"),
    ("$jobs->tail", "&$jobs->head", "list-tail"),
    ("$jobs->head->next->next->next", "$jobs->head", "list-cycle"),
    ("$n1->gres_list->head->next", "0xdead0000", "list-dangling"),
    ("$beside->gres_list_req", "$wide->gres_list_req", "pointer-not-owned"),
    ("((long *)$wide->details)[-2]", "0", "pointer-not-owned"),
    ("$wide->part_ptr", "(void *)$jobs", "job-partition-freed"),
    ("$beside->job_id", "$wide->job_id", "job-id-duplicate"),
    ("$wide->job_next", "$wide", "job-hash"),
    ("$wide->job_id", "77", "job-hash"),
    ("$n1->index", "9", "node-index"),
    ("$wide->node_bitmap[1]", "40", "node-index"),
    ("$wide->node_cnt", "5", "job-allocation"),
    ("$wide->job_resrcs", "0", "job-allocation"),
    ("$wide->job_resrcs->nhosts", "1", "job-resources"),
    ("$wide->job_resrcs->cores_per_socket[0]", "3", "job-resources"),
    ("$n1->run_job_cnt", "9", "node-job-count"),
    ("node_record_table_ptr[$LIVE]->comp_job_cnt", "1", "node-completing-count"),
    ("idle_node_bitmap[2]", "-1", "node-state"),
    ("node_record_table_ptr[$LIVE]->node_state", "0x203", "node-state"),
    ("$usage[$N1].alloc_memory", "1", "node-memory"),
    ("$usage[$N1].node_state", "0", "node-sharing"),
    ("$usage[$N1 + 4].node_state", "64000", "node-sharing"),
    ("$row->job_list[0]", "(void *)$jobs", "row-job-stale"),
    ("$row->row_bitmap[$N1][2]", "0xf0", "row-cores"),
    ("$beside->job_resrcs->core_bitmap[2]", "$wide->job_resrcs->core_bitmap[2]", "row-cores"),
    ("$n1_gpus->gres_cnt_alloc", "4", "gres-count"),
    ("$live_gpus->gres_bit_alloc[2]", "0xf", "gres-devices"),
    ("$live_gpus->type_cnt_alloc[0]", "9", "gres-type-count"),
    ("$gpus->node_cnt", "40", "gres-array-short"),
    ("$gpus->gres_bit_alloc", "0", "gres-null-device-array"),
    ("$gpus->gres_cnt_step_alloc", "0", "gres-null-count-array"),
    ("$step_gpus->gres_bit_step_alloc[0][2]", "0xf", "gres-step-exceeds-job"),
    ("$step_gpus->gres_cnt_step_alloc[0]", "4", "gres-step-exceeds-job"),
    ("$wide->job_resrcs->cpus_used[0]", "1", "step-resources-kept"),
    ("$step->job_ptr", "$wide", "step-owner"),
    ("$step->step_node_bitmap[2]", "0x1ffff", "step-outside-job"),
]
# As in gdbext itself: by object file, since the other select plugins have dead copies.
LOCATE = """
from gdbext.daemons import registry
from gdbext.gdbapi import session
controller = registry.recognise(session.SESSION.target()).controller
for name, variable in (("USAGE", "select_node_usage"), ("PARTS", "select_part_record")):
    gdb.set_convenience_variable(name, controller.plugin_variable(variable).number())
"""


@pytest.fixture(scope="module")
def looks(tmp_path_factory, system_gdbext):
    """The records of the healthy controller, of each fault in turn, and of the mended controller."""
    folder = tmp_path_factory.mktemp("lab")
    with SlurmLab(folder) as lab:
        srun = f"{lab.build.clients}/srun --gres=gpu:1 sleep 900"
        stepped = lab.submit("-p", "live", "--gres=gpu:2", script=srun)
        lab.wait_until(lab.submit("-w", "n[1-2]", "--gres=gpu:2"), "CONFIGURING")
        lab.wait_until(lab.submit("-w", "n1", "--gres=gpu:1"), "CONFIGURING")
        wait_for(lambda: f"{stepped}.0" in lab.run("squeue", "-s"), "the step")
        order = [row["node"] for row in system_gdbext("slurm-nodes", "-p", lab.pid).tables["nodes"]]
        script = [
            f"set $N1 = {order.index('n1')}",
            f"set $LIVE = {order.index(HOST)}",
            f"python{LOCATE}end",
            NAMES,
        ]
        script.append("slurm-check --json")
        for place, value, _ in FAULTS:
            script += [
                f"set $old = {place}",
                f"set var {place} = {value}",
                "slurm-check --json",
                f"set var {place} = $old",
            ]
        (folder / "script").write_text("\n".join([*script, "slurm-check --json", ""]))
        for _ in range(5):  # the scheduler may be inside when gdb attaches
            done = system_gdbext.batch(f"source {folder}/script", target=("-p", lab.pid))
            records = launcher.records(done.stdout)
            assert len(records) == len(FAULTS) + 2, done.stderr
            if not records[0]["summary"]["provisional"]:
                break
    return records


def codes(record):
    return {finding["code"] for finding in record["findings"] if finding["severity"] != "note"}


def test_the_healthy_controller_passes_every_rule(looks):
    for record in (looks[0], looks[-1]):
        assert (record["status"], record["summary"]["rules_holding"]) == ("clean", len(RULES))


@pytest.mark.parametrize("number", range(len(FAULTS)), ids=[f"{code}:{place}" for place, _, code in FAULTS])
def test_a_planted_fault_fires_its_rule(looks, number):
    record, code = looks[number + 1], FAULTS[number][2]
    assert code in codes(record)
    assert all(finding["advice"] for finding in record["findings"] if finding["code"] == code)


def test_a_freed_job_in_node_usage(system_gdbext, controller):
    assert system_gdbext("slurm-check", "-p", controller("24.11.5", "stale_usage_job").pid).codes == {
        "node-usage-job-freed"
    }


def test_every_rule_is_planted():
    assert {rule.code for rule in RULES} - {code for _, _, code in FAULTS} == {"node-usage-job-freed"}


@pytest.mark.parametrize("release", ["2.2.4", "14.03.6", "21.08.8", "24.11.5"])
def test_healthy_samples_are_clean(gdbext, controller, release):
    assert gdbext("slurm-check", "-p", controller(release, "stepless", "two_gres").pid).status == "clean"


def test_with_a_writer_inside_nothing_is_called_clean_or_broken(system_gdbext, controller):
    result = system_gdbext("slurm-check", "-p", controller("24.11.5", "stale_usage_job", "locked").pid)
    assert (result.code, result.unchecked_codes) == (3, {"provisional"})
    assert result.finding("node-usage-job-freed")["severity"] == "note"
