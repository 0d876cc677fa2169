"""Whose jobs they are, and the users that a filter names."""

import contextlib
import pwd
import re
from typing import Dict, Sequence, Set

from gdbext.base.problems import Problems
from gdbext.cdata.records import Record
from gdbext.daemons.slurm.common import typed_ids
from gdbext.daemons.slurm.ctld import not_found
from gdbext.daemons.slurm.ctld.jobs import Job
from gdbext.linux import procfs


class UserNames:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._by_uid: Dict[int, str] = {}

    def of(self, job: Job) -> str:
        uid = job.record.number("user_id")
        if uid not in self._by_uid:
            self._by_uid[uid] = str(uid)
            with job.reading(self._problems):
                self._by_uid[uid] = user_name(job.record) or local_user(uid)
        return self._by_uid[uid]


def local_user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def chosen(
    typed: Sequence[str], with_jobs: Dict[int, str], problems: Problems, noun: str = "job"
) -> Set[int]:
    """By name or uid, or as in scontrol's `alice(1001)`. One that this host knows need have no job."""
    uids, by_name = {}, {name: uid for uid, name in with_jobs.items()}
    listed = typed_ids.names(typed)
    for word in listed:
        number = re.fullmatch(r"([0-9]{1,10})|.*\(([0-9]{1,10})\)", word)
        with contextlib.suppress(KeyError, ValueError):
            if word in by_name or not number:
                uids[word] = by_name[word] if word in by_name else pwd.getpwnam(word).pw_uid
            else:
                uids[word] = int(number.group(1) or number.group(2))
    absent = [word for word in listed if word not in uids]
    if absent:
        local = re.findall(r"^[^:\n]+", procfs.text_of("/etc/passwd"), re.MULTILINE)
        advice = "Nor does this host know the name."
        not_found.report(f"{noun} of a user", absent, not uids, [*local, *by_name], advice, problems)
    return set(uids.values())


def user_name(job: Record) -> str:
    """As the controller has recorded it, if it has."""
    identity = job.follow("id") if job.has("id") else None
    if identity and identity.has("pw_name"):
        return identity.text("pw_name")
    return job.text("user_name") if job.has("user_name") else ""
