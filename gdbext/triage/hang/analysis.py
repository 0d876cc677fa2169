"""hang-explain: survey the threads, watch them if they live, and judge."""

from typing import Dict, List, NamedTuple, Optional, Sequence, Set

from gdbext.base.errors import Incomplete
from gdbext.base.problems import Problems
from gdbext.cdata.memory import Memory
from gdbext.daemons.registry import insight_of, stacks_of
from gdbext.linux.process_facts import ProcessFacts
from gdbext.stacks.frames import RUNTIME, note_absent_files, note_missing_symbols
from gdbext.target.target import Target
from gdbext.triage import involved, known_bugs
from gdbext.triage.hang import identity
from gdbext.triage.hang.causes import Verdict
from gdbext.triage.hang.verdicts import judge
from gdbext.triage.known_bugs import Match
from gdbext.waits import accounts, calls, looping_function, queues
from gdbext.waits.accounts import Reason
from gdbext.waits.inquiry import Inquiry, Scene
from gdbext.waits.looping_function import LoopingFunction
from gdbext.waits.progress import Progress
from gdbext.waits.survey import Survey
from gdbext.waits.threads import Lock, SurveyedThread
from gdbext.waits.watch import watch

STATES = ("spinning", "blocked", "unknown", "running", "waiting", "idle")
SPINNING, BLOCKED, UNKNOWN, RUNNING, WAITING, IDLE = STATES


class StackGroup(NamedTuple):
    """Threads with the same stack, wait and state."""

    threads: List[SurveyedThread]
    state: str
    account: accounts.Account  # of the first


class Threads(NamedTuple):
    groups: List[StackGroup]  # the culprits first, and the idle last
    involved: Dict[int, Dict[str, str]]  # by tid and kind, the ids of the records that its variables name
    facts: Optional[ProcessFacts]


class Hang(NamedTuple):
    threads: Threads
    verdict: Verdict
    progress: Optional[Progress]  # None after one look
    locks: List[Lock]
    loops: Dict[int, LoopingFunction]  # by the tid of a thread that spins
    is_clean: bool
    inquiries: Sequence[Inquiry] = ()
    first_facts: Optional[ProcessFacts] = None  # from when the threads were surveyed
    signature: Optional[str] = None
    known_bugs: Sequence[Match] = ()

    @property
    def queue_lengths(self) -> Dict[str, int]:
        """The connections that wait to be accepted, and the daemon's own queues."""
        facts, own = self.first_facts, (each.queue_lengths().items() for each in self.inquiries)
        backlogs = (each.amount for each in queues.find(facts).values() if each.kind == queues.BACKLOG)
        listening = {"listen": sum(backlogs)} if facts and facts.surroundings else {}
        return {**listening, **{name: length for pairs in own for name, length in pairs}}


class _ToTheEnd(Inquiry):
    def look(self, facts: ProcessFacts, memory: Memory, seconds_left: float) -> bool:
        return True


def explain(target: Target, problems: Problems, seconds: float, is_watched_in_full: bool = False) -> Hang:
    """Watches a live process for up to `seconds`. Under gdb it runs meanwhile, which voids the target's frames."""
    survey = Survey(target, stacks_of(target), insight_of(target))
    threads, records = survey.threads, _records(target, survey)
    stacks = [stack for stack in stacks_of(target) if stack.places]
    if not stacks:
        raise Incomplete("gdb cannot read the registers of any thread", "The core may be damaged.")
    locks = survey.locks()
    note_missing_symbols(problems, stacks[0], stacks[0].own_level(), "source lines and more names")
    for stack in stacks[1:]:
        note_absent_files(problems, stack)
    known_bugs.read_version(target)
    progress, first = None, target.facts
    inquiries: List[Inquiry] = [_ToTheEnd()] * is_watched_in_full
    with problems.attempt("the daemon's own queues"):
        inquiries += insight_of(target).inquiries(stacks)
    with problems.attempt("watching the process"):
        progress = watch(target, threads, _suspects(threads, first), seconds, inquiries) if seconds else None
    scene = Scene(threads, first, progress)
    facts = scene.facts
    verdict = judge(threads, progress, facts, [stall for each in inquiries for stall in each.stalls(scene)])
    spinners = (cause.threads[0] for cause in verdict.causes if cause.code == "spinning")
    loops = {each.tid: looping_function.locate(target.debugger, each, progress) for each in spinners}
    groups = _grouped(list(threads.values()), verdict, progress)
    if facts and facts.surroundings and facts.surroundings.socket_failure:
        message = f"the kernel would not describe the daemon's sockets: {facts.surroundings.socket_failure}"
        problems.gap(
            "sockets-unread", message, "Run gdbext as root, or `modprobe tcp_diag udp_diag unix_diag`."
        )
    doubtful = [str(channel.descriptor) for channel in queues.in_doubt(facts)]
    if doubtful:
        problems.gap(
            "sockets-unread",
            f"this kernel cannot say whether the client on descriptor {doubtful[0]} was ever answered, and no thread "
            f"attends to it{f' or to {len(doubtful) - 1} more' if doubtful[1:] else ''}",
            "See whether those clients still wait. Linux 4.6 and later count what a connection has sent.",
        )
    is_clean = verdict.is_clean and not problems.gaps
    found = Hang(Threads(groups, records, facts), verdict, progress, locks, loops, is_clean, inquiries, first)
    return found._replace(
        signature=identity.signature_of(target, verdict, loops, progress.failures if progress else {}),
        known_bugs=identity.known_bugs_of(target, verdict),
    )


def threads_of(target: Target) -> Threads:
    """With no verdict: in a crashed process, whoever waits for the crashed thread is not to blame."""
    survey = Survey(target, stacks_of(target), insight_of(target))
    groups = _grouped(
        list(survey.threads.values()),
        Verdict([], [], set(), set(), accounts.of(survey.threads, target.facts, None)),
        None,
    )
    return Threads(groups, _records(target, survey), target.facts)


def _suspects(threads: Dict[int, SurveyedThread], facts: Optional[ProcessFacts]) -> Set[int]:
    """Those that one look cannot account for, those in their way, and any that may wait for a dead child."""
    found = {tid for tid, account in accounts.of(threads, facts, None).items() if not account.is_sound}
    found.update([blocker for tid in found for blocker in threads[tid].blockers if blocker in threads])
    if facts and any(child.state == "Z" for child in facts.children):
        found.update(tid for tid, thread in threads.items() if thread.wait.kind == calls.READ)
    return found


def _records(target: Target, survey: Survey) -> Dict[int, Dict[str, str]]:
    studied = (stack for stack in stacks_of(target) if survey.threads[stack.tid].is_studied)
    return {stack.tid: involved.named_in(stack) for stack in studied}


def _state(thread: SurveyedThread, verdict: Verdict, progress: Optional[Progress]) -> str:
    account = verdict.accounts[thread.tid]
    if account.reason is Reason.SPINNING:
        return SPINNING
    if thread.wait.kind == calls.RUNNING:
        return RUNNING
    if thread.tid in verdict.blocked or thread.tid in verdict.culprits or account.reason is Reason.HELD_UP:
        return BLOCKED
    if account.is_sound:
        return WAITING if account.reason in (Reason.MOVED, Reason.TASK) else IDLE
    return WAITING if thread.wait.kind in (*calls.LOCKS, calls.CALL) and not progress else UNKNOWN


def _grouped(
    threads: Sequence[SurveyedThread], verdict: Verdict, progress: Optional[Progress]
) -> List[StackGroup]:
    alike: Dict[object, StackGroup] = {}
    for thread in threads:
        state = _state(thread, verdict, progress)
        code = tuple(place.pc for place in thread.places if place.role != RUNTIME)
        key = (
            thread.tid in verdict.culprits,
            state,
            verdict.accounts[thread.tid].reason,
            thread.wait.address if thread.lock else thread.wait.call,
            code,
        )
        alike.setdefault(key, StackGroup([], state, verdict.accounts[thread.tid])).threads.append(thread)
    return sorted(
        alike.values(),
        key=lambda each: (
            each.threads[0].tid not in verdict.culprits,
            STATES.index(each.state),
            -len(each.threads),
        ),
    )
