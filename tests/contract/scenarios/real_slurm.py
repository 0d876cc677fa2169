"""A real controller, with a fault written in for each rule of slurm-check that no sample breaks."""

from tests.contract.scenarios.steps import only
from tests.support.slurm_lab import CONDA, HOST, SlurmLab
from tests.support.tools import wait_for

# By object file, since the other select plugins have dead copies.
LOCATE = """python
plugin = next(file for file in gdb.objfiles() if file.filename.endswith("select_cons_tres.so"))
for name, variable in (("usage", "select_node_usage"), ("part", "select_part_record")):
    gdb.set_convenience_variable(name, plugin.lookup_global_symbol(variable).value())
table = gdb.parse_and_eval("node_record_table_ptr")
order = [table[index]["name"].string() for index in range(17)]
gdb.set_convenience_variable("N1", order.index("n1"))
gdb.set_convenience_variable("LIVE", order.index(%r))
end
set $jobs = job_list
set $stepped = (struct job_record *)$jobs->head->data
set $wide = (struct job_record *)$jobs->head->next->data
set $beside = (struct job_record *)$jobs->head->next->next->data
set $step = (step_record_t *)$stepped->step_list->head->next->data
set $n1 = node_record_table_ptr[$N1]
set $live = node_record_table_ptr[$LIVE]
set $n1_gpus = (gres_node_state_t *)((gres_state_t *)$n1->gres_list->head->data)->gres_data
set $live_gpus = (gres_node_state_t *)((gres_state_t *)$live->gres_list->head->data)->gres_data
set $gpus = (gres_job_state_t *)((gres_state_t *)$wide->gres_list_alloc->head->data)->gres_data
set $step_gpus = (gres_job_state_t *)((gres_state_t *)$stepped->gres_list_alloc->head->data)->gres_data
set $row = ($part->part_ptr == $wide->part_ptr ? $part : $part->next)->row
"""
FAULTS = {
    "list-count": ("$jobs->count", "7"),
    "list-tail": ("$jobs->tail", "&$jobs->head"),
    "pointer-not-owned": ("$beside->gres_list_req", "$wide->gres_list_req"),
    "job-partition-freed": ("$wide->part_ptr", "(void *)$jobs"),
    "job-id-duplicate": ("$beside->job_id", "$wide->job_id"),
    "job-hash": ("$wide->job_id", "77"),
    "node-index": ("$n1->index", "9"),
    "job-allocation": ("$wide->node_cnt", "5"),
    "job-resources": ("$wide->job_resrcs->nhosts", "1"),
    "node-job-count": ("$n1->run_job_cnt", "9"),
    "node-completing-count": ("$live->comp_job_cnt", "1"),
    "node-state": ("idle_node_bitmap[2]", "-1"),
    "node-memory": ("$usage[$N1].alloc_memory", "1"),
    "node-sharing": ("$usage[$N1].node_state", "0"),
    "row-job-stale": ("$row->job_list[0]", "(void *)$jobs"),
    "row-cores": ("$row->row_bitmap[$N1][2]", "0xf0"),
    "gres-count": ("$n1_gpus->gres_cnt_alloc", "4"),
    "gres-devices": ("$live_gpus->gres_bit_alloc[2]", "0xf"),
    "gres-type-count": ("$live_gpus->type_cnt_alloc[0]", "9"),
    "gres-array-short": ("$gpus->node_cnt", "40"),
    "gres-null-device-array": ("$gpus->gres_bit_alloc", "0"),
    "gres-null-count-array": ("$gpus->gres_cnt_step_alloc", "0"),
    "gres-step-exceeds-job": ("$step_gpus->gres_cnt_step_alloc[0]", "4"),
    "step-resources-kept": ("$wide->job_resrcs->cpus_used[0]", "1"),
    "step-owner": ("$step->job_ptr", "$wide"),
    "step-outside-job": ("$step->step_node_bitmap[2]", "0x1ffff"),
}
VIEWS = ("slurm-check", "slurm-jobs 1,2,4", "slurm-nodes", "slurm-gres", "slurm-allocs")


def real_controller(product, folder):
    script = folder / "locate.gdb"
    script.write_text(LOCATE % HOST)
    lines = [f"source {script}", *(f"{view} --json" for view in VIEWS)]
    for place, value in FAULTS.values():
        lines += [f"set $old = {place}", f"set var {place} = {value}"]
        lines += ["slurm-check --json", f"set var {place} = $old"]
    with SlurmLab(folder / "lab", CONDA) as lab:
        srun = f"{lab.build.clients}/srun --gres=gpu:1 sleep 900"
        stepped = lab.submit("-p", "live", "--gres=gpu:2", script=srun)
        wide = lab.submit("-w", "n[1-2]", "--gres=gpu:2")
        beside = lab.submit("-w", "n1", "--gres=gpu:1")
        lab.submit("--hold", "--array=0-3")
        for job in (wide, beside):
            lab.wait_until(job, "CONFIGURING")
        wait_for(lambda: f"{stepped}.0" in lab.run("squeue", "-s"), "the step")
        for _ in range(5):  # the scheduler may be inside when gdb attaches
            records = product.records(("-p", lab.pid), *lines)
            if not records[0]["summary"]["provisional"]:
                break
    yield from (("", record) for record in records[: len(VIEWS)])
    # Which other rules a fault breaks depends on where the host's name sorts among the nodes.
    yield from ((code, only(record, code)) for code, record in zip(FAULTS, records[len(VIEWS) :]))


SCENARIOS = {"real": real_controller}
