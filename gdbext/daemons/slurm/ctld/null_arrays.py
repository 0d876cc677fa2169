"""A job's NULL gres arrays: ordinary data on most releases, and a crash to come on a few."""

from typing import Dict, Iterator, NamedTuple, Optional

from gdbext.base import units
from gdbext.base.problems import ERROR, NOTE, WARNING, Problems
from gdbext.daemons.slurm.common.gres import Gres
from gdbext.daemons.slurm.common.states import PENDING
from gdbext.daemons.slurm.common.version import Version
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.jobs import Job

STEP_ARRAY, DEVICE_ARRAY = "gres_bit_step_alloc", "gres_bit_alloc"
CRASHING_RELEASES = ((14, 3, 5), (14, 3, 6))
_UPGRADE = (
    "Upgrade to 14.03.7 or later. Until then `gdbext slurm-guard --repair` keeps the controller up. "
    "A build patched at your site may be safe."
)


class NullArray(NamedTuple):
    array: str
    severity: str
    code: str
    consequence: str
    advice: str


def clears_unguarded(version: Version) -> bool:
    """Whether gres_plugin_job_clear indexes the step array without testing it (also 14.11.0-pre2)."""
    return version == (14, 3, 5)


def judge(controller: Controller, job: Job, gres: Gres) -> Iterator[NullArray]:
    """Each array that is NULL although the gres claims nodes."""
    if not gres.node_count:
        return
    version, state = controller.version, gres.state
    if not state.number(DEVICE_ARRAY):
        yield _no_device_array(version, job)
    elif not state.number(STEP_ARRAY):
        yield _no_step_array(version, job)
    if state.number(DEVICE_ARRAY) and job.is_active:
        for array in ("gres_cnt_step_alloc", "gres_cnt_node_alloc"):
            if state.has(array) and not state.number(array) and job.record.has("gres_list_alloc"):
                consequence = f"the controller will crash in _step_alloc_type when job {job.id} starts a step"
                advice = "Cancel the job before it starts a step, and keep a core for Slurm's developers."
                yield NullArray(array, ERROR, "gres-null-count-array", consequence, advice)


def _no_step_array(version: Optional[Version], job: Job) -> NullArray:
    code, function = "gres-null-step-array", "gres_plugin_job_clear"
    if version is None:
        consequence = f"the release is unknown, and 14.03.5 crashes in {function} when such a job ends"
        advice = "Check `slurmctld -V`: this is normal data on every other release."
        return NullArray(STEP_ARRAY, WARNING, code, consequence, advice)
    if not clears_unguarded(version):
        consequence = f"normal on {version} until a step takes a device"
        return NullArray(STEP_ARRAY, NOTE, code, consequence, "")
    when = "ends" if job.is_active else "is cleaned up"
    consequence = f"this release will crash in {function} when job {job.id} {when}; fixed in 14.03.6"
    return NullArray(STEP_ARRAY, ERROR, code, consequence, _UPGRADE)


def _no_device_array(version: Optional[Version], job: Job) -> NullArray:
    code = "gres-null-device-array"
    if version in CRASHING_RELEASES:
        when = "starts again" if job.base_state == PENDING else "is requeued"
        consequence = f"this release will crash in _job_alloc if job {job.id} {when}; fixed in 14.03.7"
        severity = ERROR if job.base_state == PENDING or job.is_active else WARNING
        return NullArray(DEVICE_ARRAY, severity, code, consequence, _UPGRADE)
    consequence = "an allocated gres always has this array"
    advice = (
        "Keep a core for Slurm's developers. The controller may crash when the job ends or starts a step."
    )
    return NullArray(DEVICE_ARRAY, ERROR if job.is_active else WARNING, code, consequence, advice)


class Tally:
    """Reports each dangerous NULL array, and the harmless ones in one note."""

    def __init__(self, controller: Controller, problems: Problems) -> None:
        self._controller = controller
        self._problems = problems
        self._normal: Dict[int, NullArray] = {}
        self.step_arrays = 0

    def judge(self, job: Job, gres: Gres) -> bool:
        """Whether it has any."""
        nulls = list(judge(self._controller, job, gres))
        for null in nulls:
            self.step_arrays += null.array == STEP_ARRAY
            if null.severity == NOTE:
                self._normal[job.id] = null
                continue
            message = f"job {job.id} has {gres.name} gres with a NULL {null.array}: {null.consequence}"
            details = {"gres": gres.label, "array": null.array, "address": hex(gres.state.address)}
            self._problems.find(null.code, null.severity, message, null.advice, job_id=job.id, **details)
        return bool(nulls)

    def note_the_normal(self) -> None:
        if self._normal:
            null, count = next(iter(self._normal.values())), len(self._normal)
            message = f"{units.plural(count, 'job has', 'jobs have')} a NULL {null.array}: {null.consequence}"
            self._problems.find(null.code, NOTE, message, job_ids=sorted(self._normal), array=null.array)
