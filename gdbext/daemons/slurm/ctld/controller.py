"""One slurmctld: its select plugin, its job list, and whether it is in control."""

import contextlib
from typing import Dict, Optional

from gdbext.arch.x86_64 import X86_64
from gdbext.base.errors import Incomplete, Unreadable
from gdbext.base.lazy import lazy
from gdbext.cdata.records import Record
from gdbext.cdata.types import Type
from gdbext.daemons.slurm.common.process import SlurmProcess
from gdbext.daemons.slurm.common.states import in_series
from gdbext.daemons.slurm.ctld import locks
from gdbext.elf.modules import Module
from gdbext.stacks import functions

_LIST_COUNT_OFFSETS = {(0, 0): 32, (20, 11): 48, (22, 5): 40, (24, 11): 4}
ASK_THE_PRIMARY = "Look at the controller that is in control: `scontrol ping` names its host."


class NotInControl(Incomplete):
    code = "not-in-control"


class Controller(SlurmProcess):
    role = "controller"
    list_globals = ("job_list",)
    xmalloc_globals = ("node_record_table_ptr", "default_part_name", "slurmctld_cluster_name")
    first_owners = (
        *("assoc_mgr_tres_list", "assoc_mgr_qos_list", "assoc_mgr_user_list", "assoc_mgr_assoc_list"),
        *("assoc_mgr_association_list", "config_list", "part_list", "node_record_table_ptr"),
        *("resv_list", "job_list"),
    )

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
        primary = self.symbol("slurmctld_primary")
        if primary is None or self.memory.integer(primary.address, 1):
            return False
        return any("run_backup" in stack for stack in functions.of_threads(self.target, tid=self.target.pid))

    @lazy
    def step_type(self) -> Type:
        return self.target.type("step_record_t", "struct step_record")

    @lazy
    def job_list(self) -> int:
        return self.variable("job_list").number()

    def require_types(self) -> None:
        """Fail early and once on a stripped daemon."""
        self.variable("job_list")
        self.target.type("struct job_record")
        self.lists.count(0)  # their type is libslurmfull's, which may be absent or stripped by itself

    def require_records(self) -> None:
        """The tables of any other slurmctld process are empty, which says nothing of the cluster."""
        self.require_types()
        if self.is_standing_by and not self.job_list:
            raise NotInControl(
                "this is a backup controller in standby, which holds no jobs or nodes", ASK_THE_PRIMARY
            )
        if not self.job_list:
            raise NotInControl(
                "this process has no job list: it is slurmscriptd, or a controller that is starting or ending",
                "`-p slurmctld` chooses the controller. If it was starting, look again.",
            )

    def writers(self) -> str:
        """Who is changing jobs or nodes, or "". Raises Incomplete if it has none that can be read."""
        self.require_records()
        with contextlib.suppress(Incomplete):
            return locks.writers(self)
        return ""

    def load(self) -> Dict[str, int]:
        """It works on a stripped daemon too."""
        symbol = self.symbol("job_list")
        with contextlib.suppress(Incomplete):
            return {"jobs": self.lists.count(self.job_list)}
        if symbol is None or self.series is None:
            return {}
        # A stripped daemon: the count's offset follows from the release.
        offset = in_series(_LIST_COUNT_OFFSETS, self.series)
        with contextlib.suppress(Unreadable):
            if self.memory.arch is X86_64:
                return {"jobs": self.memory.integer(self.memory.word(symbol.address) + offset, 4)}
        return {}
