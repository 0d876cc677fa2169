"""`$list(LIST, INDEX)`: an element of one of Slurm's lists, with its type where that can be told."""

import contextlib
from typing import Optional

from gdbext.base import units
from gdbext.base.errors import Incomplete, Unreadable, UsageError
from gdbext.base.problems import Damaged
from gdbext.cdata.types import Type
from gdbext.daemons.function_calls import Pointer
from gdbext.daemons.slurm.common import record_facts
from gdbext.daemons.slurm.common.heap.lists import ListTypes
from gdbext.daemons.slurm.common.process import SlurmProcess


def element(process: SlurmProcess, address: int, index: int) -> Pointer:
    """A negative index counts from the end."""
    try:
        process.lists.count(address)
    except (Damaged, Unreadable):  # far more likely the wrong expression than damage
        raise UsageError(f"there is no live list at {address:#x}", "Give a List, such as job_list.") from None
    items = list(process.lists.items(address))
    if not -len(items) <= index < len(items):
        raise UsageError(f"the list has {units.plural(len(items), 'element')}, so none has the index {index}")
    destructor = process.lists.header(address).number("fDel")
    by_destructor = ListTypes(process).element_of(destructor) if destructor else None
    return Pointer(_by_magic(process, items[index]) or by_destructor, items[index])


def _by_magic(process: SlurmProcess, address: int) -> Optional[Type]:
    """A list that borrows its elements has no destructor to tell them by."""
    for magic, names in record_facts.MAGICS.items():
        with contextlib.suppress(Incomplete):
            record = process.target.record(process.target.type(*names), address)
            if record.number("magic", 0) == magic:
                return record.type
    return None
