"""leak-walk node_usage"""

import contextlib
from typing import List, Optional, Set, Tuple

from gdbext.base import units
from gdbext.base.errors import Incomplete, Unreadable, UsageError
from gdbext.cdata.records import Record
from gdbext.cdata.types import Type
from gdbext.daemons.slurm.common.constants import MOST_NODES
from gdbext.daemons.slurm.common.gres import GresReader
from gdbext.daemons.slurm.ctld import usage
from gdbext.daemons.slurm.ctld.cluster import Cluster
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.gres_leaks import freed_copy, ownership
from gdbext.daemons.slurm.ctld.gres_leaks.list_scan import Census
from gdbext.report import Column, Row
from gdbext.stacks import held_pointers

NAMES = ("node_usage", "select_node_usage")
_COLUMNS = (
    Column("index", "INDEX", "id"),
    Column("node", "NODE"),
    Column("memory_allocated_mb", "MEMORY MB", "count"),
    Column("sharing", "SHARING"),
    Column("gres_allocated", "GRES", optional=True),
    Column("gres", "OF", optional=True),
    Column("gres_list", "OWN GRES LIST", optional=True),
)
_COPIERS = ("_dup_node_usage", "node_data_dup_use")
_DESTROYERS = ("_destroy_node_data", "cr_destroy_node_data", "node_data_destroy")


def is_element(type_: Type) -> bool:
    return (
        type_.has("alloc_memory")
        and type_.has("gres_list")
        and type_.has("node_state")
        and not type_.has("name")
    )


def is_meant(controller: Controller, expression: str) -> bool:
    if expression in NAMES:
        return True
    type_ = controller.evaluate(expression).type
    return type_.kind in ("pointer", "array") and is_element(type_.target)


def walk(cluster: Cluster, expression: str, count: Optional[int]) -> None:
    controller, report = cluster.controller, cluster.report
    name, array, why = _resolve(controller, expression)
    elements = _elements(cluster, name, array, count)
    own_lists = {element.number("gres_list") for element in elements} - {0}
    shape = f"{len(elements):,} x {array.type.target.name}, {units.plural(len(own_lists), 'gres list')} of its own"
    report.say(f"{why}{name}: {shape}", "heading")
    report.summary.update(array=name, elements=len(elements))
    _show_elements(cluster, elements, _first_index(cluster, elements))

    of_nodes = {node.record.number("gres_list") for node in cluster.nodes} - {0}
    destructors = ownership.destructors(controller, "node", of_nodes)
    census = Census(controller, report, destructors)
    lists = census.live(destructors)
    live = {element.number("gres_list") for element in usage.live_array(cluster)}
    owners = {"node table": of_nodes, "select_node_usage": live}
    owners["copies in use"] = own_lists | _in_copies(cluster, array.type.target, lists - of_nodes - live)
    account = ownership.Account(controller, census, "node", lists, owners)
    report.table(
        "owners", ownership.COLUMNS[1:], f"{units.plural(account.total, 'node gres list')} in the process"
    ).extend(account.rows())

    per_copy = len(of_nodes)
    copies = (
        len(account.orphans) // (per_copy - 1)
        if per_copy > 1 and len(account.orphans) % (per_copy - 1) == 0
        else 0
    )
    report.summary.update(
        lists=account.total,
        orphans=len(account.orphans),
        orphan_bytes=account.orphan_bytes,
        lists_per_copy=per_copy,
        discarded_copies=copies or None,
    )
    explanation = ""
    if copies:
        explanation = (
            f". {len(account.orphans):,} = {copies:,} x ({per_copy:,} - 1), which fits "
            f"{units.plural(copies, 'discarded copy', 'discarded copies')} of the array "
            f"that each freed 1 list of {per_copy:,}"
        )
        holding = [node.index for node in cluster.nodes if node.record.number("gres_list")]
        remains = freed_copy.find(controller, census, array.type.target, holding, account.orphans)
        if remains:
            report.summary["freed_copy"] = {
                "address": hex(remains.address),
                "destroyed_index": remains.destroyed,
            }
            explanation += f". In a freed copy at {remains.address:#x}, "
            explanation += f"only [{remains.destroyed}].gres_list was destroyed"
    ownership.report_loss(
        report, account, "node-gres-lists-leaked", explanation, _advice(controller), per_copy
    )
    if not account.orphans and report.status == "clean":
        report.say("No leak: every node gres list has an owner.", "clean")


def _resolve(controller: Controller, expression: str) -> Tuple[str, Record, str]:
    """The name used, the array or the pointer to it, and a preface if that is not what was typed."""
    if expression not in NAMES:
        return expression, controller.evaluate(expression), ""
    local = controller.frame_variable(expression)
    record = controller.target.record_of(local.value) if local else None
    if record and record.type.kind == "pointer" and record.number():
        return expression, record, "this frame's "
    if controller.select_plugin is None:
        raise Incomplete(
            "no select plugin has a node_usage array: the controller uses select/linear, or is still starting",
            "`leak-scan` finds leaks under any plugin.",
        )
    array = controller.target.variable("select_node_usage", [controller.select_plugin])
    why = f"{expression} is {'not readable in this frame' if local else 'no global'}; using "
    return "select_node_usage", array, "" if expression == "select_node_usage" else why


def _elements(cluster: Cluster, name: str, array: Record, count: Optional[int]) -> List[Record]:
    if array.type.kind == "array":
        room: Optional[int] = array.type.size
    elif not array.number():
        raise UsageError(f"{name} is NULL")
    else:
        room = cluster.controller.xmalloc.size(array.number())
    fitting = min(room // array.type.target.size, MOST_NODES) if room else MOST_NODES
    if count is None and room is None:
        raise UsageError(
            f"{name} is not the start of a live xmalloc block, so its length is unknown", "Give --count."
        )
    if count is not None and count > fitting:
        raise UsageError(
            f"--count {count:,} is more than {name} can hold", f"It has room for {fitting:,} at most."
        )
    return array.elements("", count or min(fitting, len(cluster.nodes.slots)))


def _first_index(cluster: Cluster, elements: List[Record]) -> int:
    """The node of the first element, as an expression may point into the middle of an array."""
    with contextlib.suppress(Unreadable):
        for index in range(len(cluster.nodes.slots) if elements else 0):
            size = elements[0].type.size
            room = cluster.controller.xmalloc.size(elements[0].address - index * size)
            if room is not None:
                return index if room > index * size else 0
    return 0


def _show_elements(cluster: Cluster, elements: List[Record], first_index: int) -> None:
    rows = cluster.report.table("elements", _COLUMNS, first_rows=8)
    reader = GresReader(cluster.controller)
    exclusive = usage.exclusive_state(cluster)
    for index, element in enumerate(elements, first_index):
        node = cluster.nodes.at(index)
        state, own = element.number("node_state"), element.number("gres_list")
        if node is None and not own:
            continue
        row: Row = {
            "index": index,
            "node": cluster.nodes.name(index),
            "memory_allocated_mb": element.number("alloc_memory"),
            "node_state": state,
            "sharing": "exclusive" if state >= exclusive else "one row" if state else "available",
            "gres_allocated": {},
            "gres": {},
            "gres_list": hex(own) if own else None,
        }
        rows.append(row)
        with cluster.report.problems.surviving(f"the gres of node {row['node']}", node=row["node"]):
            # Slurm too falls back to the node's list.
            for gres in reader.in_list(own or (node.record.number("gres_list") if node else 0), "node"):
                if gres.is_present:
                    row["gres_allocated"][gres.name] = gres.state.number("gres_cnt_alloc")
                    row["gres"][gres.name] = gres.state.number("gres_cnt_avail")


def _in_copies(cluster: Cluster, element: Type, unowned: Set[int]) -> Set[int]:
    """The lists that a thread is working on, directly or through a copy of the array."""
    if not unowned:
        return set()
    controller = cluster.controller
    held = held_pointers.in_frames(controller.target, is_element)
    lists = held_pointers.in_frames(controller.target, lambda type_: type_.has("fDel")).typed | held.suspected
    for address in held.typed | held.suspected:
        with contextlib.suppress(Unreadable):
            room = controller.xmalloc.size(address) if address else None
            if room and (address in held.typed or room == len(cluster.nodes.slots) * element.size):
                pointer = element.field("gres_list").offset
                offsets = range(pointer, min(room, MOST_NODES * element.size), element.size)
                lists.update(controller.memory.word(address + offset) for offset in offsets)
    return lists


def _advice(controller: Controller) -> str:
    plugin, version = controller.select_plugin, controller.version
    if version and version.series == (2, 2) and version.micro < 5:
        return (
            "Upgrade: 2.2.5 fixed _destroy_node_data, which frees only the first list of each copy "
            "made by _dup_node_usage. A restart gives the memory back."
        )
    copier = next((name for name in _COPIERS if plugin and plugin.symbol(name)), _COPIERS[0])
    destroyer = next((name for name in _DESTROYERS if plugin and plugin.symbol(name)), _DESTROYERS[0])
    return (
        f"Copies are made by {copier} and released by {destroyer}: check its loop. "
        "`leak-trace` shows who allocates them, and `leak-diff` how fast they grow."
    )
