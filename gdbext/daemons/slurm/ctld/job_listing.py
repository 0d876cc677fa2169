"""slurm-jobs: the chosen jobs in order, what they hold on each node, and their steps."""

import collections
import contextlib
import fnmatch
import functools
import re
from typing import Any, Callable, Collection, Dict, Iterator, List, NamedTuple, Optional, Sequence, Set

from gdbext.base.errors import UnknownLayout, UsageError
from gdbext.cdata.types import Type
from gdbext.daemons.slurm.common import bitmaps, hostlist, states, typed_ids, typed_states
from gdbext.daemons.slurm.common.gres import GresReader
from gdbext.daemons.slurm.common.typed_ids import Typed
from gdbext.daemons.slurm.ctld import (
    gres_listing,
    job_choice,
    job_order,
    job_table,
    job_users,
    jobs,
    not_found,
)
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.daemons.slurm.ctld.gres_listing import Holding
from gdbext.daemons.slurm.ctld.job_columns import JobColumns

# scontrol's key, squeue's parentheses, and the dependency that follows it in our own table.
_AROUND_REASON = re.compile(r"^\s*(Reason=)?\(?|\s+(after\w*:|singleton)\S*\s*$|\)?\s*$")


class Filters(NamedTuple):
    """Named as the options are."""

    job: Typed = None
    state: Typed = None
    node: Typed = None
    partition: Typed = None
    user: Typed = None
    name: Typed = None
    account: Typed = None
    qos: Typed = None
    reservation: Typed = None
    licenses: Typed = None
    reason: Typed = None
    older_than: Optional[float] = None
    newer_than: Optional[float] = None
    min_nodes: Optional[int] = None
    min_cpus: Optional[int] = None
    sort: Typed = None


class JobOnNode(NamedTuple):
    job_id: int
    shown_id: str
    node: str
    cpus: int
    cores: List[int]
    cpu_ids: List[int]
    memory_mb: int
    gres: List[Holding]


class StepInfo(NamedTuple):
    job_id: int
    shown_job: str
    step: str  # its number, or `batch` and the like
    name: str
    state: str
    cpus: int
    nodes: str
    started_at: int
    address: int


class JobListing:
    """`rows` are the places in `columns` of the jobs to list."""

    def __init__(self, cluster: Cluster, filters: Filters, is_detailed: bool) -> None:
        self._cluster, self._problems = cluster, cluster.problems
        table, orders = job_table.read(cluster.controller, cluster.problems), job_order.parse(filters.sort)
        _require_readable(table.type, filters)
        ranks = {state: _rank(state) << 32 for state in set(table.states)}
        busiest_first = [ranks[state] | number for state, number in zip(table.states, table.ids)]
        places = sorted(
            job_choice.places(table, filters.job, cluster.problems), key=busiest_first.__getitem__
        )
        self._jobs = JobColumns(cluster, table, places)
        if is_detailed or filters.qos or filters.reservation or filters.licenses:
            self._jobs.add_rest()
        self.columns = self._jobs.columns
        self.rows: Sequence[int] = range(len(places))
        self.hidden_by_flags: Dict[
            str, int
        ] = {}  # by what squeue shows, those whose base state was asked for
        self._has_ids = bool(filters.job)  # no other job has been read then
        self._noun = "job with such an id" if self._has_ids else "job"
        self._filter(filters)
        self._filter_states(filters.state)
        self.rows = job_order.sort(self.rows, self.columns, orders)

    def _keep(self, key: str, test: Callable[[Any], object]) -> None:
        column = self.columns[key]
        passing = set(filter(test, set(column)))
        self.rows = [row for row in self.rows if column[row] in passing]

    def _filter(self, filters: Filters) -> None:
        cluster, columns, now = self._cluster, self.columns, self._cluster.controller.now
        partitions = cluster.chosen_partitions(filters.partition)
        if partitions:
            self._keep("partition", lambda listed: partitions.intersection(listed.split(",")))
        if filters.user:
            uids = job_users.chosen(
                filters.user, dict(zip(columns["user_id"], columns["user"])), self._problems, self._noun
            )
            self._keep("user_id", uids.__contains__)
        if filters.name:  # a name may have spaces and commas of its own
            names = set(columns["name"])
            typed = (part for text in filters.name for part in ([text] if text in names else text.split(",")))
            self._keep_named(
                "name",
                "called",
                [each if each in names else re.sub("^JobName=", "", each.strip()) for each in typed],
            )
        for key, noun, given in (
            ("account", "of the account", filters.account),
            ("qos", "in the QOS", filters.qos),
        ):
            if given:
                self._keep_named(key, noun, [each.lower() for each in typed_ids.names(given)])
        if filters.reservation:
            self._keep_listing("reservation", "in the reservation", filters.reservation)
        if filters.licenses:
            self._keep_listing("licenses", "with the license", filters.licenses)
        if filters.reason:
            self._keep_reasons(filters.reason)
        older, newer, nodes, cpus = (
            filters.older_than,
            filters.newer_than,
            filters.min_nodes,
            filters.min_cpus,
        )
        if older or newer:
            self._keep("submitted_at", lambda at: at and (older or -1e9) <= now - at <= (newer or 1e18))
        if nodes or cpus:
            self._keep("node_count", (nodes or 0).__le__)
            self._keep("cpus", (cpus or 0).__le__)
        if filters.node:
            self._keep_on_nodes(cluster.chosen_nodes(filters.node))

    def _keep_on_nodes(self, wanted: int) -> None:
        """A job that has ended has only the names of the nodes that it had."""
        cluster, listed = self._cluster, self.columns["nodes"]
        names = set(map(cluster.nodes.name, bitmaps.indices(wanted)))

        @functools.lru_cache(maxsize=None)
        def has_any(hosts: str) -> bool:
            with contextlib.suppress(UsageError):  # it never ran
                return not names.isdisjoint(hostlist.expand(hosts))
            return False

        def is_there(row: int) -> bool:
            job = self._jobs.job(row)
            holds = job.is_active or job.is_completing
            return bool(cluster.nodes_held_by(job) & wanted) if holds else has_any(listed[row])

        self.rows = list(filter(is_there, self.rows))

    def _keep_named(self, key: str, noun: str, patterns: Sequence[str]) -> None:
        known = set(self.columns[key]) - {None}  # without accounting, a job has no QOS
        self._keep(key, self._named(noun, patterns, known).__contains__)

    def _keep_listing(self, key: str, noun: str, typed: Sequence[str]) -> None:
        """A job may ask for several."""
        asked = {text: _without_counts(text) for text in set(self.columns[key])}
        patterns = [name for word in typed_ids.names(typed) for name in _without_counts(word) or [word]]
        wanted = self._named(noun, patterns, set().union(*asked.values()))
        self._keep(key, lambda text: wanted.intersection(asked[text]))

    def _named(self, noun: str, patterns: Sequence[str], known: Set[str]) -> Set[str]:
        matches = {each: _matching(each, known) for each in patterns}
        absent = [each for each in patterns if not matches[each]]
        not_found.report(f"{self._noun} {noun}", absent, False, known, "", self._problems)
        return set().union(*matches.values())

    def _keep_reasons(self, typed: Sequence[str]) -> None:
        """Slurm's word, or the text that a job has in its place, which scontrol writes with underscores."""
        known = {*self._cluster.reasons.values(), *self.columns["reason"], "None"}
        spelled = {**{each.replace(" ", "_"): each for each in known}, **{each: each for each in known}}
        wanted: Set[str] = set()
        for text in (_AROUND_REASON.sub("", each) for each in typed):
            parts = [text] if text and _matching(text, spelled) else typed_ids.names([text])
            for word in (each.strip("()") for each in parts):
                found = _matching(word, spelled)
                noun = f"{self._noun} and the reason" if self._has_ids else "reason"
                not_found.report(noun, [word] * (not found), not self._has_ids, known, "", self._problems)
                wanted.update(map(spelled.__getitem__, found))
        pairs = zip(
            self.rows,
            ((self.columns[key][row] or "None" for key in ("reason", "reason_code")) for row in self.rows),
        )
        self.rows = [row for row, theirs in pairs if not wanted.isdisjoint(theirs)]

    def _filter_states(self, typed: Typed) -> None:
        test, kinds, rows = typed_states.of_jobs(typed), self.columns["kind"], self.rows
        if test:
            self.rows = [
                row for row in rows if test(typed_states.job_words(kinds[row].state, kinds[row].flags))
            ]
            hidden = (kinds[row] for row in set(rows).difference(self.rows))
            self.hidden_by_flags = collections.Counter(
                kind.squeue_state if kind.squeue_state != kind.state else kind.flags[0]
                for kind in hidden
                if test({kind.state})
            )

    def on_nodes(self) -> Iterator[JobOnNode]:
        cluster, reader = self._cluster, GresReader(self._cluster.controller)
        for row, job in ((row, self._jobs.job(row)) for row in self.rows):
            with job.reading(cluster.problems):
                gres_on = collections.defaultdict(list)
                for gres in reader.of_job(job.record) if jobs.holds_nodes(job.state) else ():
                    for each in gres_listing.of_job(cluster, job, gres):
                        if each.held.amount:
                            gres_on[each.held.node].append(each.held)
                for share in job.shares() if jobs.holds_nodes(job.state) else ():
                    node, name = cluster.nodes.at(share.node_index), cluster.nodes.name(share.node_index)
                    cores = bitmaps.indices(share.cores)
                    threads = min(max(node.cpus_in(1), 1), 64) if node else 1
                    cpu_ids = [core * threads + thread for core in cores for thread in range(threads)]
                    ids = job.id, self.columns["shown_id"][row]
                    yield JobOnNode(*ids, name, share.cpus, cores, cpu_ids, share.memory_mb, gres_on[name])

    def steps(self) -> Iterator[StepInfo]:
        cluster, controller = self._cluster, self._cluster.controller
        jobs.note_steps_elsewhere(map(self._jobs.job, self.rows), cluster.problems)
        for row, job in ((row, self._jobs.job(row)) for row in self.rows):
            shown = str(job.id) if self.columns["array_tasks"][row] else self.columns["shown_id"][row]
            with cluster.problems.surviving(f"the steps of job {job.id}", job_id=job.id):
                for step in job.steps():
                    record, state = step.record, ""
                    if record.has("state"):
                        state = states.job_state(record.number("state"), controller.series)[2]
                    number, name, cpus = step.name, record.text("name"), record.number("cpu_count")
                    nodes = cluster.nodes.hostlist(controller.bitmaps.bits(record.number("step_node_bitmap")))
                    started_at = record.number("start_time")
                    yield StepInfo(
                        job.id, shown, number, name, state, cpus, nodes, started_at, record.address
                    )


def _require_readable(job: Type, filters: Filters) -> None:
    """A field that the build lacks reads as nothing, so a filter on it would find no job."""
    for noun, is_lacking in (
        ("QOS", filters.qos and not (job.has("qos_ptr") and job.field("qos_ptr").type.target.has("name"))),
        ("reservation", filters.reservation and not job.has("resv_name")),
        ("licenses", filters.licenses and not job.has("licenses")),
    ):
        if is_lacking:
            raise UnknownLayout(
                f"the {noun} of a job cannot be read in this build", f"Leave out --{noun.lower()}."
            )


def _matching(pattern: str, known: Collection[str]) -> Set[str]:
    """In any case, as in squeue. A name may itself look like a pattern."""
    lowered = pattern.lower()
    same = {each for each in known if each.lower() == lowered}
    return same or set(filter(re.compile(fnmatch.translate(pattern), re.IGNORECASE).match, known))


def _without_counts(listed: str) -> List[str]:
    """The names in `matlab:2,ansys`. Old releases put a count after `*`."""
    return list(filter(None, (re.sub(r"[:=*][0-9]+$", "", each) for each in re.split("[,;|]", listed))))


def _rank(state: int) -> int:
    base = state & states.JOB_BASE
    return 0 if state & states.JOB_COMPLETING else 3 if base == states.PENDING else base if base < 3 else 4
