"""The records that the controller has yet to hand to slurmdbd."""

import collections
import contextlib
import re
from typing import Counter, Iterator, NamedTuple, Optional, Sequence, Set

from gdbext.base import units
from gdbext.base.errors import Incomplete
from gdbext.base.problems import ERROR, NOTE, WARNING
from gdbext.daemons.slurm.common import messages
from gdbext.daemons.slurm.common.insight import log
from gdbext.daemons.slurm.ctld import statics
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.diag.gauges import Gauges, Reading
from gdbext.linux import sleeps
from gdbext.stacks.frames import Place, Stack
from gdbext.waits import calls, chains
from gdbext.waits.chains import Chain, State
from gdbext.waits.inquiry import UNSURE, Scene, Stall

_SILENCE = 10  # seconds: the agent's own interval between tries
_LEAST_LIMIT = 10_000
# Of records that are made at the time that they tell of: a job's end, a step's start and end, a node's state.
_TIMELY = (1424, 1432, 1441, 1442)
_STAMP = re.compile(rb"(?=\0{4}([\x40-\xff]...))", re.S)
_MOST_BYTES, _MOST_DATED, _YEAR = 4096, 200, 365 * 86400


class Backlog(NamedTuple):
    by_type: Counter[int]
    oldest: Optional[int]  # when it was queued
    limit: Optional[int]  # MaxDBDMsgs
    exits_when_full: bool
    is_connected: Optional[bool]
    server: str


def read(controller: Controller, gauges: Gauges, now: float) -> Backlog:
    memory, plugin = controller.memory, gauges.dbd_plugin
    by_type: Counter[int] = collections.Counter()
    oldest = None
    for position, item in enumerate(
        controller.list_shape.items(memory, memory.word(gauges.dbd_list)) if gauges.dbd_list else ()
    ):
        # Each is a buf_t: a magic, the bytes, their room and their length.
        packed = memory.word(item + memory.arch.word)
        number = int.from_bytes(memory.read(packed, 2), "big")
        by_type[number] += 1
        if oldest is None and number in _TIMELY and position < _MOST_DATED:
            oldest = _newest_time(
                memory.read(packed, min(memory.integer(item + 2 * memory.arch.word + 4, 4), _MOST_BYTES)), now
            )
    found = Backlog(by_type, oldest, None, False, None, "")
    with contextlib.suppress(Incomplete):
        found = found._replace(
            limit=controller.variable("slurm_conf").number("max_dbd_msgs") if plugin else None
        )
    action = statics.address_of(controller, "max_dbd_msg_action", plugin) if plugin else None
    with contextlib.suppress(Incomplete):
        link = controller.target.variable("slurmdbd_conn", [plugin]).follow() if plugin else None
        if link:
            is_connected = link.number("fd") >= 0 if link.has("fd") else bool(link.number("conn"))
            found = found._replace(
                is_connected=is_connected, server=f"{link.text('rem_host', 256)}:{link.number('rem_port')}"
            )
    return found._replace(exits_when_full=bool(action and memory.integer(action, 4)))


def _newest_time(packed: bytes, now: float) -> Optional[int]:
    """Where a record has its times differs by release, but they are its only 64-bit numbers near the present."""
    stamps = (int.from_bytes(each, "big") for each in _STAMP.findall(packed))
    return max((each for each in stamps if now - _YEAR < each <= now + 60), default=None)


def talkers(stacks: Sequence[Stack]) -> Set[int]:
    """The threads that wait for slurmdbd: the plugin has called the library, which waits for a descriptor."""
    return {stack.tid for stack in stacks if _is_talking(stack)}


def _is_in_plugin(places: Sequence[Place]) -> bool:
    return any(place.module.startswith("accounting_storage_") for place in places)


def _reconnecting(scene: Scene) -> Set[int]:
    """Not one that serves a request: that is a fault even while no record waits."""
    failures = scene.progress.failures if scene.progress else {}
    failing = (scene.threads[tid] for tid, each in failures.items() if each.call == "connect")
    return {each.tid for each in failing if _is_in_plugin(each.places) and not each.duty}


def _is_talking(stack: Stack) -> bool:
    if not _is_in_plugin(stack.places) or log.is_logging(stack):
        return False
    call = calls.call_of(stack)
    sleep = sleeps.decode(call.number, call.arguments, stack.target.memory, {}) if call else None
    return bool(sleep and sleep.kind in (sleeps.POLL, sleeps.READ, sleeps.WRITE))


def is_standing(readings: Sequence[Reading]) -> bool:
    """The same record has been at the head all along."""
    return bool(readings[0].dbd_head) and all(each.dbd_head == readings[0].dbd_head for each in readings)


def _chain(tids: Set[int], scene: Scene) -> Chain:
    return max((scene.chain_of(tid) for tid in tids), key=len, default=[])


def _severity(backlog: Backlog, readings: Sequence[Reading], waiters: Set[int], scene: Scene) -> str:
    last, chain = readings[-1], _chain(waiters, scene)
    count = last.dbd_queue or 0
    if 2 * count >= (backlog.limit or float("inf")):  # where Slurm itself begins to log
        return ERROR if count >= (backlog.limit or 0) - 1 else WARNING
    if waiters:
        silence = max(
            chains.silence(chain),
            scene.progress.seconds if scene.progress else 0,
        )
        is_old = scene.facts is None and backlog.oldest and last.at - backlog.oldest >= _SILENCE
        return (
            WARNING
            if silence >= _SILENCE
            or is_old
            or (chains.is_stuck(chain) and (scene.progress or chain[-1].state is State.STOPPED))
            else UNSURE
        )
    if not is_standing(readings):
        return NOTE if backlog.is_connected is False and not count else ""
    if backlog.is_connected is False:
        return WARNING
    # While another thread has the connection and gets its answers, the queue rightly waits.
    if scene.first and scene.facts and _traffic(scene, True) != _traffic(scene, False):
        return ""
    return (
        WARNING
        if backlog.oldest and last.at - backlog.oldest >= _SILENCE + 1
        else UNSURE
        if scene.progress
        else ""
    )


def _traffic(scene: Scene, at_first: bool) -> object:
    facts = scene.first if at_first else scene.facts
    channels = facts.surroundings.channels if facts and facts.surroundings else []
    return {
        each.path: each.socket.traffic.mark
        for each in channels
        if each.socket and each.socket.is_outgoing and each.socket.traffic
    }


def stalls(
    backlog: Backlog, readings: Sequence[Reading], tids: Set[int], scene: Scene, names: messages.Names
) -> Iterator[Stall]:
    waiters = set(filter(scene.still_waits, tids))
    severity = _severity(backlog, readings, waiters, scene)
    if not severity:
        return
    first, last, chain = readings[0], readings[-1], _chain(waiters, scene)
    count, peer = last.dbd_queue or 0, chain[0].peer if chain else None
    where = backlog.server or chains.remote(chain)
    server = f"slurmdbd, process {peer.pid}," if peer else f"slurmdbd at {where}" if where else "slurmdbd"
    verb = "takes no records" if waiters or is_standing(readings) else "falls behind"
    verb = "is not connected" if backlog.is_connected is False and not peer else verb
    age = max(last.at - backlog.oldest, 0) if backlog.oldest and is_standing(readings) else None
    growth = (count - (first.dbd_queue or 0)) / (last.at - first.at) if last.at > first.at else 0
    until_full = max(backlog.limit - count, 0) / growth if backlog.limit and growth > 0 else None
    message = f"{server} {verb}: {units.plural(count, 'accounting record waits', 'accounting records wait')}"
    message += f", mostly {names(backlog.by_type.most_common(1)[0][0])}" if count and backlog.by_type else ""
    message += f", the oldest for {units.duration(age)}" if age else ""
    waiters |= _reconnecting(scene)
    yield Stall(
        waiters,
        "dbd-backlog",
        severity,
        f"has {units.plural(count, 'accounting record')} queued, as slurmdbd {verb}",
        f"{message}; {_loss(backlog, count, until_full)}",
        _advice(backlog, chain),
        {
            "queued": count,
            "limit": backlog.limit,
            "share": round(count / backlog.limit, 4) if backlog.limit else None,
            "seconds": round(age, 1) if age else None,
            "seconds_until_full": round(until_full) if until_full else None,
            "server": where or None,
            "pid": peer.pid if peer else None,
        },
        chain,
        is_stuck=True if any(scene.threads[tid].duty for tid in waiters) and severity != UNSURE else None,
    )


def _loss(backlog: Backlog, count: int, until_full: Optional[float]) -> str:
    loss = "the controller exits" if backlog.exits_when_full else "records are dropped"
    if backlog.limit is None:
        return f"{loss} at MaxDBDMsgs, which is {_LEAST_LIMIT:,} or more"
    if count >= backlog.limit - 1:
        return f"that is the limit, so {loss} now"
    when = f", in {units.duration(until_full)} at this rate" if until_full else ""
    share = f"{count / backlog.limit:.0%}" if 100 * count >= backlog.limit else "under 1%"
    return f"that is {share} of the {backlog.limit:,} at which {loss}{when}"


def _advice(backlog: Backlog, chain: Chain) -> str:
    peer = chain[0].peer if chain else None
    if peer is None and backlog.is_connected is False:
        return "Start slurmdbd, or read its log for why it is away. The records are sent once it is back."
    if peer is None:
        return "On its host, `gdbext triage -p slurmdbd` names the table that it waits for."
    return (
        "" if chains.is_stuck(chain) else f"`gdbext triage -p {peer.pid}` names the table that it waits for."
    )
