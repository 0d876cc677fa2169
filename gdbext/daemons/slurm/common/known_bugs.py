"""Crashes of slurmctld that a release has fixed. Each entry was read from the fixing commit.

An entry names the field or global that held the bad value, since a local variable may be optimised out.
"""

from gdbext.daemons.insight import KnownBug

KNOWN_BUGS = (
    KnownBug(
        "gres_plugin_job_clear",
        "gres_bit_step_alloc",
        "14.03.5",
        "14.03.6",
        "bug 958, commit 5db6539ca3",
        "a job with gres that never ran a step has no step array, and this release does not test for that",
        "Upgrade to 14.03.7 or later, which also fixes a related crash, and start it on the same state folder. "
        "The job is in the saved state, so this release crashes again at each start; until you can upgrade, "
        "copy the state folder and run `gdbext slurm-guard --repair -- slurmctld -D`.",
    ),
    KnownBug(
        "_job_alloc",
        "gres_bit_alloc",
        "14.03.5",
        "14.03.7",
        "commit 69073472f2",
        "a requeued job with two kinds of gres keeps a node count for arrays that were freed",
        "Upgrade to 14.03.7 or later. Until then, run `gdbext slurm-guard --repair -- slurmctld -D`.",
    ),
    KnownBug(
        "_gres_find_job_by_key_with_cnt",
        "gres_cnt_node_alloc",
        "",
        "20.02.2",
        "commit 94b56d92ef",
        "a no_consume gres has no per-node counts",
    ),
    KnownBug(
        "_step_dealloc_lps",
        "job_resrcs",
        "",
        "20.11.6",
        "commit 73bf0a09ba",
        "a step ends after its job has lost its resources",
    ),
    KnownBug(
        "gres_find_job_by_key_with_cnt",
        "node_offset",
        "",
        "21.08.7",
        "commit 893a8c30da",
        "after a job shrinks, a step's node is past the end of the job's gres arrays",
    ),
    KnownBug(
        "_gres_filter_avail_cores",
        "gres_bit_alloc",
        "22.05.0",
        "22.05.1",
        "commit 55ba33445b; only 22.05.0-rc1 has it",
        "a step asks for a gres that has no device files",
    ),
    KnownBug(
        "_pick_step_cores",
        "step_layout->tasks",
        "",
        "22.05.9",
        "commit aee252a45e",
        "a step with no tasks on a node divides by their number",
    ),
    KnownBug(
        "_handle_planned",
        "node_record_table_ptr",
        "22.05.0",
        "22.05.9",
        "commit 7250aa4011",
        "backfill revisits a planned node that has been deleted",
    ),
    KnownBug(
        "_handle_qos_tres_run_secs",
        "assoc_ptr",
        "",
        "24.05.4",
        "commit e5621f78b4",
        "usage decay meets a job that has no association",
    ),
    KnownBug(
        "_node_state_dup",
        "topo_gres_bitmap",
        "",
        "25.05.3",
        "commit f323be898b",
        "a node whose gres has a wrong core affinity lacks a topology bitmap",
    ),
    KnownBug(
        "_build_tasks_per_node_sock",
        "tasks_per_node",
        "",
        "26.05.0",
        "commit 03cfd1fff7",
        "a node that gets none of the job's tasks divides by their number",
    ),
)
