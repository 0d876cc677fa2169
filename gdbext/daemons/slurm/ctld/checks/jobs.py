"""Rules about a job, its resources and its steps."""

from typing import Iterator

from gdbext.daemons.slurm.common import bitmaps
from gdbext.daemons.slurm.ctld import jobs
from gdbext.daemons.slurm.ctld.checks.records import Records
from gdbext.daemons.slurm.ctld.checks.rule import RESTART_SOON, Breach, breach, error, warning

_CANCEL = "Keep a core for Slurm's developers, then cancel or requeue the job."


@error("job-allocation", RESTART_SOON)
def allocation(records: Records) -> Iterator[Breach]:
    """An active job has nodes and resources, and node_cnt counts its nodes."""
    for job in records.active:
        claimed = job.record.number("node_cnt")
        if not claimed:  # burst buffer only, or merged into another job
            continue
        missing = [field for field in ("node_bitmap", "job_resrcs") if not job.record.number(field)]
        with records.reading(job):
            actual = bitmaps.ones(records.bits(job, "node_bitmap"))
            if missing:
                yield breach(f"job {job.id} is active but has no {' or '.join(missing)}", job_id=job.id)
            elif actual != claimed:
                yield breach(
                    f"job {job.id} has node_cnt {claimed:,} but {actual:,} in its bitmap", job_id=job.id
                )


@error("job-resources", RESTART_SOON)
def resources(records: Records) -> Iterator[Breach]:
    """An active job's resources cover its nodes, and their core counts fit its core bitmap."""
    for job in records.active:
        held = job.resources
        with records.reading(job):
            if held is None or not job.record.number("node_cnt"):
                continue
            nodes, hosts = records.controller.bitmaps.bits(held.number("node_bitmap")), held.number("nhosts")
            uncovered = records.bits(job, "node_bitmap") & ~nodes
            cores = records.controller.bitmaps.read(held.number("core_bitmap"))
            if hosts != bitmaps.ones(nodes):
                yield breach(
                    f"job {job.id} has nhosts {hosts:,} but resources on {bitmaps.ones(nodes):,}",
                    job_id=job.id,
                )
            elif uncovered:
                yield breach(
                    f"job {job.id} has no resources on its nodes {records.nodes.hostlist(uncovered)}",
                    job_id=job.id,
                )
            elif cores and records.controller.select_plugin:
                total = sum(jobs.core_counts(held, hosts))
                if total != cores.size:
                    yield breach(
                        f"job {job.id} has {total:,} cores on its nodes but a bitmap of {cores.size:,}",
                        job_id=job.id,
                    )


@warning("step-resources-kept", f"The job's next steps may wait for ever. {_CANCEL}")
def steps_gave_back(records: Records) -> Iterator[Breach]:
    """With no step left, nothing of a job is in use by steps."""
    for job in records.active:
        held = job.resources
        with records.reading(job):
            if held is None or job.has_steps_elsewhere:
                continue
            if any(step.name not in ("batch", "extern", "pending") for step in job.steps()):
                continue
            hosts = len(job.node_indices())
            kept = [field for field in ("cpus_used", "memory_used") if any(held.numbers(field, hosts))]
            for gres in records.gres.of_job(job.record):
                if any(gres.state.numbers("gres_cnt_step_alloc", gres.node_count)):
                    kept.append(f"{gres.name} gres_cnt_step_alloc")
            if kept:
                yield breach(
                    f"job {job.id} has no step, but its {' and '.join(kept)} is not 0", job_id=job.id
                )


@error("step-owner", RESTART_SOON)
def step_owners(records: Records) -> Iterator[Breach]:
    """A step points at the job that lists it."""
    for job in records.active:
        with records.reading(job):
            for step in job.steps():
                owner = step.record.number("job_ptr")
                if owner != job.record.address:
                    yield breach(
                        f"step {step.id} has job_ptr {owner:#x}, not its job's",
                        job_id=job.id,
                        step_id=step.id,
                    )


@warning("step-outside-job", _CANCEL)
def steps_inside(records: Records) -> Iterator[Breach]:
    """A step's nodes and cores are among its job's."""
    read = records.controller.bitmaps.read
    for job in records.active:
        held = job.resources
        with records.reading(job):
            for step in job.steps():
                # A step on a node that the job just lost lingers until it has ended there.
                if held is None or step.name == "pending" or job.record.number("resize_time", 0):
                    continue
                outside = records.controller.bitmaps.bits(step.record.number("step_node_bitmap"))
                outside &= ~records.bits(job, "node_bitmap")
                cores, job_cores = (
                    read(step.record.number("core_bitmap_job")),
                    read(held.number("core_bitmap")),
                )
                details = {"job_id": job.id, "step_id": step.id}
                if outside:
                    yield Breach(
                        f"step {step.id} is on {records.nodes.hostlist(outside)}, outside its job",
                        details,
                        False,
                    )
                elif cores and job_cores and cores.size != job_cores.size:
                    message = f"step {step.id} has a bitmap of {cores.size:,} cores, its job one of {job_cores.size:,}"
                    yield Breach(message, details, False)


RULES = (allocation, resources, steps_gave_back, step_owners, steps_inside)
