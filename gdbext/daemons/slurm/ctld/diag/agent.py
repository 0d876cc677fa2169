"""What the controller has to tell its nodes: the messages that are queued, and those that wait for an answer."""

import collections
import contextlib
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

from gdbext.base import units
from gdbext.base.errors import Incomplete
from gdbext.base.problems import NOTE, WARNING, Damaged, Problems
from gdbext.cdata.memory import Region
from gdbext.cdata.records import Record
from gdbext.daemons.slurm.common import hostlist, messages, steps
from gdbext.daemons.slurm.common.constants import MOST_NODES
from gdbext.daemons.slurm.common.insight import frames
from gdbext.daemons.slurm.common.patience import Patience
from gdbext.daemons.slurm.ctld import statics
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.diag.gauges import Reading
from gdbext.daemons.slurm.ctld.nodes import NodeTable
from gdbext.stacks.frames import Stack
from gdbext.target.target import Target
from gdbext.waits import calls, chains
from gdbext.waits.inquiry import Scene, Stall

_GROUP = "_thread_per_group_rpc"
_SENDING = (
    "slurm_send_addr_recv_msgs",
    "slurm_send_only_node_msg",
    "slurm_send_msg_maybe",
    "slurm_send_recv_rc_msg_only_one",
)
_AROUND = ("agent", "_wdog", _GROUP, "_fwd_tree_thread", "start_msg_tree")
# Slurm's own marks: above the first it stops resending and scheduling at once, and above the second it logs.
_LOTS_OF_AGENTS, _LONG_QUEUE = 50, 100
_SILENCE = 5
# Any large cluster has a node that is down, or an srun that is gone.
_ROUTINE = (
    "REQUEST_PING",
    "REQUEST_NODE_REGISTRATION_STATUS",
    "REQUEST_HEALTH_CHECK",
    "REQUEST_ACCT_GATHER_UPDATE",
    "SRUN_",
)
_MOST_LETTERS = 120


class Queued(NamedTuple):
    queue: str  # "retry", or "defer" for one that waits for its node to boot or run a Prolog
    message_type: int
    nodes: Tuple[str, ...]
    last_try: int  # 0 if there has been none


class Sent(NamedTuple):
    tid: int
    message_type: Optional[int]
    node: str  # or its address
    started: int  # 0 if that is not known


def names_in(controller: Controller, address: int) -> Tuple[str, ...]:
    """Of a hostlist."""
    if not address:
        return ()
    hosts = controller.target.record(controller.target.type("struct hostlist"), address)
    if not 0 <= hosts.number("nranges") <= MOST_NODES:
        raise Damaged(
            "absurd-count", address, f"the hostlist at {address:#x} claims {hosts.number('nranges'):,} ranges"
        )
    found: List[str] = []
    for each in filter(None, (pointer.follow() for pointer in hosts.elements("hr", hosts.number("nranges")))):
        prefix, low, width = each.text("prefix", 256), each.number("lo"), min(each.number("width"), 20)
        numbers = range(low, min(each.number("hi") + 1, low + MOST_NODES - len(found)))
        found += [prefix] if each.number("singlehost") else (prefix + str(n).zfill(width) for n in numbers)
    return tuple(found)


def queued(controller: Controller) -> Iterator[Queued]:
    """sdiag's own list of these is a cache, which may be half a minute old."""
    for queue in ("retry", "defer"):
        address = statics.address_of(controller, f"{queue}_list")
        if address is None and controller.has_variable(f"{queue}_list"):
            raise controller.target.missing_debug_info(f"the variable {queue}_list")
        for item in controller.lists.items(controller.memory.word(address) if address else 0):
            entry = controller.target.record(controller.target.type("queued_request_t"), item)
            request = entry.follow("agent_arg_ptr")
            if request:
                yield Queued(
                    queue,
                    request.number("msg_type"),
                    names_in(controller, request.number("hostlist")),
                    entry.number("last_attempt"),
                )


def threads_of(stacks: Sequence[Stack]) -> Set[int]:
    """Stripped, only the two that are exported have names; the rest just wait for those."""
    return {stack.tid for stack in stacks if stack.level_of(*_AROUND) is not None or _is_sending(stack)}


def _is_sending(stack: Stack) -> bool:
    return stack.level_of(*_SENDING) is not None and stack.level_of("slurmctld_req", "main") is None


def in_flight(controller: Controller, stacks: Sequence[Stack]) -> List[Sent]:
    """They are in no list, and sending empties a request's hostlist, so only the threads know."""
    groups = {stack.tid: _group(stack) for stack in stacks if _is_group(stack)}
    # The message that a group's threads share is on the stack of the first.
    by_stack = {frames.region_of(stack): groups[stack.tid] for stack in stacks if stack.tid in groups}
    return [
        _sent(controller, stack, groups.get(stack.tid), by_stack) for stack in stacks if _is_sending(stack)
    ]


def _is_group(stack: Stack) -> bool:
    """Where the static function has no name, those that it calls do."""
    return stack.level_of(_GROUP, "start_msg_tree") is not None or _is_sending(stack)


def _group(stack: Stack) -> Optional[Record]:
    level = stack.level_of(_GROUP)
    levels = range(stack.own_level(), len(stack.frames)) if level is None else [level]
    own = frames.recognised(
        stack,
        "thd_t",
        levels,
        lambda each: each.number("thread") == stack.thread_descriptor and _is_time(each.number("start_time")),
    )
    return next(own, None)


def _is_time(number: int) -> bool:
    return 1 << 30 < number < 1 << 33


def _sent(
    controller: Controller,
    stack: Stack,
    group: Optional[Record],
    groups: Dict[Optional[Region], Optional[Record]],
) -> Sent:
    levels = range(stack.level_of(*_SENDING) or 0, len(stack.frames))
    message = next(frames.messages(controller, stack, levels[::-1]), None)
    sent = Sent(stack.tid, message.number("msg_type") if message else None, "", 0)

    def group_of(tree: Record) -> Optional[Record]:
        return groups.get(controller.memory.region_at(tree.number("orig_msg")))

    def is_tree(record: Record) -> bool:
        return controller.xmalloc.size(record.address) == record.type.size and group_of(record) is not None

    with contextlib.suppress(Incomplete):
        leader = group or next(
            map(group_of, frames.recognised(stack, "fwd_tree_t", levels[::-1], is_tree)), None
        )
        sent = sent._replace(started=leader.number("start_time") if leader else 0)
        name = frames.variable(stack, _SENDING[0], "name") or frames.variable(
            stack, "_fwd_tree_thread", "name"
        )
        if name:
            return sent._replace(node=name.text("", 256))
        if group and group.has("nodename") and group.number("nodename"):
            return sent._replace(node=group.text("nodename", 256))
        if controller.target.profile:
            names = controller.target.derived(_node_names)
            held = (frames.text(controller.memory, word) for word in frames.held(stack, levels))
            node = next(filter(names.__contains__, held), "")
            if node:
                return sent._replace(node=node)
        sent = sent._replace(node=messages.address(message.member("address")) if message else "")
    return sent


def _node_names(target: Target) -> Set[str]:
    return {node.name for node in NodeTable(target.derived(Controller), Problems())}


def silence_limit(patience: Patience) -> float:
    """Before Slurm's own time limit ends the wait."""
    return min(_SILENCE, patience.message_timeout / 2)


def is_long(reading: Reading) -> bool:
    return (reading.agents or 0) > _LOTS_OF_AGENTS or (reading.agent_queue or 0) > _LONG_QUEUE


def node_of(sent: Sent, scene: Scene) -> str:
    return sent.node or chains.remote(scene.chain_of(sent.tid))


def _connections(scene: Scene) -> Set[int]:
    """Those too of agents that have started since the first look."""
    asleep = (each.sleep for each in (scene.facts.threads if scene.facts else ()) if each.name == "agent")
    return {number for sleep in asleep if sleep for number in (*sleep.reads, *sleep.writes)}


def _named(nodes: Sequence[str]) -> str:
    listed = ", ".join(nodes) if any(":" in node for node in nodes) else hostlist.compress(nodes)
    listed = listed if len(listed) <= _MOST_LETTERS else listed[:_MOST_LETTERS] + "..."
    return f"{len(nodes):,} nodes ({listed})" if nodes[1:] else f"node {listed}" if nodes else "a node"


def stalls(
    waiting: Sequence[Queued],
    unanswered: Dict[Sent, float],
    tids: Set[int],
    readings: Sequence[Reading],
    scene: Scene,
    names: messages.Names,
) -> Iterator[Stall]:
    """`unanswered` gives the seconds of each that has waited too long."""
    claimed = {
        tid for tid in tids if not (scene.threads[tid].wait.kind in calls.LOCKS or scene.may_be_looping(tid))
    }
    first, last = readings[0], readings[-1]
    queue = [each for each in waiting if each.queue == "retry"]
    retried = [each for each in queue if each.last_try] * (
        (last.agent_queue or 0) >= (first.agent_queue or 0)
    )
    is_backlog = is_long(first) and is_long(last) and bool(unanswered or retried)
    if not (unanswered or is_backlog):
        yield Stall(claimed, descriptors=_connections(scene))
        return
    types = collections.Counter(each.message_type for each in unanswered)
    types.update(each.message_type for each in queue)
    commonest, count = types.most_common(1)[0]
    rpc = names(commonest) if commonest else None
    silent = {node_of(each, scene) for each in unanswered} or {
        node for each in retried for node in each.nodes
    }
    nodes, oldest = sorted(silent - {""}), max(unanswered.values(), default=0)
    who, verb = _named(nodes), "do" if nodes[1:] else "does"
    message = (
        f"{who} {verb} not answer, and {rpc or 'what is sent there'} {'piles up' if count > 1 else 'waits'}: "
    )
    message += f"{units.plural(last.agent_queue or 0, 'message is', 'messages are')} queued"
    message += f" and {last.agents or len(unanswered):,} in flight"
    message += f", the oldest for {units.duration(oldest)}" if oldest else ""
    is_routine = all(
        each.message_type and names(each.message_type).startswith(_ROUTINE) for each in unanswered
    )
    followed = (steps.without_suspended(scene.chain_of(each.tid)) for each in unanswered)
    chain = max(followed, key=chains.is_stuck, default=[])
    advice = f"Run `gdbext triage -p slurmd` on {nodes[0] if nodes else 'it'}. If it is dead, set it DOWN."
    yield Stall(
        claimed,
        "agent-backlog",
        WARNING if is_backlog or not is_routine or chains.is_stuck(chain) else NOTE,
        f"waits for {who}, which {verb} not answer {rpc or 'its messages'}",
        message,
        "" if chains.is_stuck(chain) else advice,
        {
            "nodes": nodes,
            "rpc": rpc,
            "count": count,
            "queued": last.agent_queue,
            "in_flight": last.agents,
            "seconds": round(oldest, 1),
        },
        chain if chain and chain[-1].peer else [],
        _connections(scene),
    )
