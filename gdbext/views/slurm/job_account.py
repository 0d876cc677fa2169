"""One job in words: why it waits, when it will end, or how it ended."""

from typing import Iterator, Optional, Tuple

from gdbext.base import units
from gdbext.report import Listing, Row


def of(job: Row) -> Listing:
    lines = [f"{label:<12}{text}" for label, text in _facts(job) if text]
    return Listing(f"Job {job['shown_id']}", lines, is_open=True)


def _at(epoch: Optional[int]) -> str:
    return units.clock(epoch) if epoch else ""


def _facts(job: Row) -> Iterator[Tuple[str, Optional[str]]]:
    waits, used, limit = job["state"] == "PENDING", job["time_used_seconds"], job["time_limit_seconds"]
    has_ended = job["state"] not in ("PENDING", "RUNNING", "SUSPENDED")
    yield "waits for" if waits else "reason", " ".join(filter(None, [job["reason"], job["dependency"]]))
    yield "exit", _exit(job)
    yield "submitted", _at(job["submitted_at"])
    if waits:
        yield (
            "priority",
            f"{job['priority']:,}" + " (held)" * (not job["priority"]) if job["submitted_at"] else "",
        )
        yield "not before", _at(job["begins_at"]) if job["begins_at"] != job["submitted_at"] else ""
        yield "expected", _at(job["expected_start_at"])
    yield "started", _at(job["started_at"])
    yield "ended" if has_ended else "ends by", _at(job["ends_at"])
    of_limit = f"a limit of {units.slurm_time(limit)}" if limit else "no limit" * bool(job["submitted_at"])
    yield (
        "time",
        of_limit
        if used is None
        else ", with ".join(filter(None, [f"{units.slurm_time(used)} used", of_limit])),
    )
    if job["memory_per_gpu_mb"]:  # it overrides the other
        yield "memory", f"{job['memory_per_gpu_mb']:,} MB a GPU"
    elif job["memory_per"]:
        yield (
            "memory",
            f"{job['memory_mb']:,} MB a {job['memory_per'].replace('cpu', 'CPU')}"
            if job["memory_mb"]
            else "all",
        )
    yield from (("reservation", job["reservation"]), ("licenses", job["licenses"]))
    yield from (("account", job["account"]), ("QOS", job["qos"]), ("work folder", job["work_dir"]))


def _exit(job: Row) -> str:
    if job["exit_signal"]:
        return (
            f"by {units.signal_name(job['exit_signal'])}"
            if job["state"] != "OUT_OF_MEMORY"
            else "out of memory"
        )
    return "" if job["exit_code"] is None else f"with status {job['exit_code']}"
