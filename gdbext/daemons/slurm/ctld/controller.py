"""One slurmctld: where its globals are, and the readers for its containers."""

import contextlib
import itertools
from typing import Dict, List, Optional, Set

from gdbext.base.errors import Incomplete, Unreadable
from gdbext.base.lazy import lazy
from gdbext.base.problems import Damaged
from gdbext.cdata.records import Record
from gdbext.cdata.types import Type
from gdbext.daemons.slurm.common import version as versions
from gdbext.daemons.slurm.common.bitmaps import Bitmaps
from gdbext.daemons.slurm.common.lists import LONGEST, Lists
from gdbext.daemons.slurm.common.states import Series, in_series
from gdbext.daemons.slurm.common.xmalloc import Xmalloc
from gdbext.elf.modules import Module
from gdbext.target.debugger import Variable
from gdbext.target.target import Target

NO_VAL = 0xFFFFFFFE
_LIST_COUNT_OFFSETS = {(0, 0): 32, (20, 11): 48, (22, 5): 40, (24, 11): 4}


class Controller:
    """Nothing is read until asked for, so `version` and `load` work on a stripped daemon too."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.memory = target.memory

    @lazy
    def version(self) -> Optional[versions.Version]:
        return versions.find(self.target)

    @lazy
    def series(self) -> Optional[Series]:
        return self.version.series if self.version else None

    @lazy
    def core_modules(self) -> List[Module]:
        """In binding order. Plugins and libslurmfull hold dead copies of the executable's globals."""
        program = self.target.modules.executable
        return [*([program] if program else []), *self.target.modules.named("libslurmfull")]

    def variable(self, name: str) -> Record:
        return self.target.variable(name, self.core_modules)

    def has_variable(self, name: str) -> bool:
        return self.target.symbol(name, self.core_modules) is not None

    def frame_variable(self, name: str) -> Optional[Variable]:
        frame = self.target.debugger.selected_frame()
        return next((each for each in (frame.variables() if frame else ()) if each.name == name), None)

    def evaluate(self, expression: str) -> Record:
        """As gdb would, except that a bare global never means a plugin's dead copy."""
        if self.has_variable(expression) and self.frame_variable(expression) is None:
            return self.variable(expression)
        return self.target.evaluate(expression)

    @lazy
    def select_plugin(self) -> Optional[Module]:
        """The active one with a node_usage array. From 19.05 to 24.11 the others are loaded too."""
        for plugin in self.target.modules.named("select_"):
            array = plugin.symbol("select_node_usage")
            if array and self.memory.word(array.address):
                return plugin
        for plugin in self.target.modules.named("select_cons_"):
            if plugin.file is None:
                raise self.target.missing_debug_info("the select plugin", plugin)
        return None

    def plugin_variable(self, name: str) -> Optional[Record]:
        plugin = self.select_plugin
        return self.target.variable(name, [plugin]) if plugin and plugin.symbol(name) else None

    @lazy
    def schedules_by_configuration(self) -> bool:
        """FastSchedule, up to 19.05: slurm.conf counts, whatever hardware a node reports."""
        with contextlib.suppress(Incomplete):
            return bool(self.variable("slurmctld_conf").number("fast_schedule", 0))
        return False

    @lazy
    def is_standing_by(self) -> bool:
        """A backup controller that is not in control."""
        primary = self.target.symbol("slurmctld_primary", self.core_modules)
        if primary is None or self.memory.integer(primary.address, 1):
            return False
        main = (thread for thread in self.target.debugger.threads() if thread.tid == self.target.pid)
        return any(frame.function == "run_backup" for thread in main for frame in thread.frames())

    @lazy
    def step_type(self) -> Type:
        return self.target.type("step_record_t", "struct step_record")

    @lazy
    def job_list(self) -> int:
        return self.variable("job_list").number()

    @lazy
    def lists(self) -> Lists:
        # Not by name: glibc has a list_t of its own.
        type_ = self.variable("job_list").type.target
        named = (self.target.types.find_type(name) for name in ("struct xlist", "struct list"))
        for candidate in filter(None, itertools.chain([type_], named)):
            if candidate.size and candidate.has("head"):
                return Lists(self.memory, candidate)
        raise self.target.missing_debug_info("the type of Slurm's lists", self.core_modules[-1])

    @lazy
    def has_list_pools(self) -> bool:
        return self.has_variable("list_free_lists")

    @lazy
    def free_list_slots(self) -> Set[int]:
        """Up to 19.05. Freeing a slot changes its first word alone, so only this chain tells it from a live one."""
        slots: Set[int] = set()
        slot = self.variable("list_free_lists").number()
        while slot:
            if slot in slots or len(slots) > LONGEST:
                raise Damaged("list-cycle", slot, f"the chain of free list headers loops at {slot:#x}")
            slots.add(slot)
            slot = self.memory.word(slot)
        return slots

    @lazy
    def bitmaps(self) -> Bitmaps:
        return Bitmaps(self.memory, self.target.type("bitstr_t").size)

    @lazy
    def xmalloc(self) -> Xmalloc:
        for name in ("node_record_table_ptr", "default_part_name", "slurmctld_cluster_name"):
            symbol = self.target.symbol(name, self.core_modules)
            if symbol and self.memory.word(symbol.address):
                return Xmalloc(self.memory, self.memory.word(symbol.address))
        raise Incomplete("the controller has not read its configuration yet")

    def require_types(self) -> None:
        """Fail early and once on a stripped daemon."""
        self.variable("job_list")
        self.target.type("struct job_record")
        self.lists.count(0)  # their type is libslurmfull's, which may be absent or stripped by itself

    def load(self) -> Dict[str, int]:
        symbol = self.target.symbol("job_list", self.core_modules)
        with contextlib.suppress(Incomplete):
            return {"jobs": self.lists.count(self.job_list)}
        if symbol is None or self.series is None:
            return {}
        # A stripped daemon: the count's offset follows from the release.
        offset = in_series(_LIST_COUNT_OFFSETS, self.series)
        with contextlib.suppress(Unreadable):
            if self.memory.arch.word == 8:
                return {"jobs": self.memory.integer(self.memory.word(symbol.address) + offset, 4)}
        return {}
