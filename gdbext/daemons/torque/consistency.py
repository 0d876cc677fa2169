"""Broken links and counts, told from an update that the stop interrupted."""

import collections
from typing import Callable, Dict, Optional

from gdbext.base.problems import ERROR, NOTE, WARNING, Problems
from gdbext.cdata.records import Record
from gdbext.daemons.torque.chains import Chain
from gdbext.daemons.torque.server import state_name
from gdbext.stacks import functions
from gdbext.target.target import Target

_RELINKS = {"insert_link", "append_link", "delete_link", "swap_link", "list_move"}
_RECOUNTS = {"svr_enquejob", "svr_dequejob", "svr_setjobstate", "que_alloc", "que_free", "correct_ct"}
_FATAL_SIGNALS = (4, 6, 7, 8, 11)
_REBUILD = "Take a `gdbext snapshot` for the developers; a restart then rebuilds it from server_priv."


def _functions_at_work(target: Target) -> Dict[str, int]:
    """How many threads are inside each function. A crash is no interrupted update."""
    if target.core and any(thread.signal in _FATAL_SIGNALS for thread in target.core.threads):
        return {}
    stacks = functions.of_threads(target, depth=32)
    return collections.Counter(
        name for stack in stacks for name in {each.partition("(")[0] for each in stack}
    )


def report_damaged_job(job: int, message: str, problems: Problems) -> None:
    advice = f"The server may crash when it next touches this job. {_REBUILD}"
    problems.find("job-damaged", ERROR, message, advice, address=hex(job))


class Consistency:
    def __init__(self, target: Target, problems: Problems) -> None:
        self._target = target
        self._problems = problems

    def _is_interrupted(
        self, what: str, difference: int, locked: bool = False, relinking: bool = False
    ) -> bool:
        at_work = self._target.derived(_functions_at_work)
        threads = sum(at_work.get(name, 0) for name in (_RELINKS if relinking else _RECOUNTS))
        if difference > threads + bool(locked and at_work):
            return False
        self._problems.gap(
            "mid-update", f"{what} was being changed, so it could not be checked", "Run it again."
        )
        return True

    def links(self, name: str, chain: Chain, describe: Optional[Callable[[int], str]] = None) -> None:
        damage = chain.damage
        if damage is None or self._is_interrupted(name, 1, chain.locked, relinking=True):
            return
        after = f", after {describe(damage.after)}" if describe and damage.after else ""
        self._problems.find(
            "list-broken",
            ERROR,
            f"{name} is broken at {damage.address:#x}{after}: {damage.problem}",
            f"The server will crash, loop or miss entries when it next walks this list. {_REBUILD}",
            list=name,
            address=hex(damage.address),
        )

    def count(self, counter: str, stated: int, name: str, chain: Chain) -> None:
        """A broken list has been reported, and explains a wrong count."""
        found = len(chain.elements)
        if (
            stated != found
            and not chain.damage
            and not self._is_interrupted(counter, abs(stated - found), chain.locked)
        ):
            self._problems.find(
                "count-mismatch",
                ERROR,
                f"{counter} is {stated:,}, but {name} holds {found:,}",
                f"Entries were unlinked or linked without being counted, and limits use the count. {_REBUILD}",
                counter=counter,
                stated=stated,
                found=found,
            )

    def states(self, counter: str, counters: Record, found: Dict[int, int]) -> None:
        """2.5 has no counter for COMPLETE."""
        stated = [each.number() for each in counters.elements("", counters.type.length)]
        wrong = {state: count for state, count in enumerate(stated) if count != found.get(state, 0)}
        if not wrong or self._is_interrupted(
            counter, max(abs(n - found.get(s, 0)) for s, n in wrong.items())
        ):
            return
        # With the right total, jobs are only in the wrong columns, which Torque does to itself with job arrays.
        shuffled = sum(stated) == sum(found.get(state, 0) for state in range(len(stated)))
        self._problems.find(
            "state-count-mismatch",
            NOTE if shuffled else WARNING,
            f"{counter} counts "
            + ", ".join(
                f"{count:,} {state_name(s)} jobs where there are {found.get(s, 0):,}"
                for s, count in wrong.items()
            ),
            ("Job arrays do this. " if shuffled else "")
            + "`qstat -B` shows these counters, so trust the jobs' own states. A restart resets them.",
            counter=counter,
        )
