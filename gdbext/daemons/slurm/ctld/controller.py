"""One slurmctld: its select plugin, its job list, and whether it is in control."""

import contextlib
from typing import Dict, Optional

from gdbext.base.errors import Incomplete
from gdbext.base.lazy import lazy
from gdbext.base.problems import Problems
from gdbext.cdata.records import Record
from gdbext.cdata.types import Type
from gdbext.daemons.slurm.common import profile_choice
from gdbext.daemons.slurm.common.process import NotInControl, SlurmProcess
from gdbext.daemons.slurm.ctld import locks
from gdbext.elf.modules import Module
from gdbext.stacks import functions
from gdbext.target.target import Target

_CLOCKS = ("last_job_update", "last_node_update", "last_proc_req_start")
ASK_THE_PRIMARY = "Look at the controller that is in control: `scontrol ping` names its host."


class Controller(SlurmProcess):
    role = "controller"
    list_globals = ("job_list",)
    xmalloc_globals = ("node_record_table_ptr", "default_part_name", "slurmctld_cluster_name")
    first_owners = (
        *("assoc_mgr_tres_list", "assoc_mgr_qos_list", "assoc_mgr_user_list", "assoc_mgr_assoc_list"),
        *("assoc_mgr_association_list", "config_list", "part_list", "node_record_table_ptr"),
        *("resv_list", "job_list"),
    )

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        profile_choice.adopt(target)  # a guard makes one of each new target, without the registry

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
        """slurm.conf counts, whatever hardware a node reports: by FastSchedule up to 19.05, and then always.

        From 22.05 a node's record keeps the configured values itself.
        """
        if self.series and (20, 2) <= self.series < (22, 5):
            return True
        with contextlib.suppress(Incomplete):
            return bool(self.variable("slurmctld_conf").number("fast_schedule", 0))
        return False

    def changes_under_way(self) -> str:
        return locks.any_writers(self)

    @lazy
    def is_standing_by(self) -> bool:
        """A backup controller that is not in control."""
        primary = self.symbol("slurmctld_primary")
        if primary is None or self.memory.integer(primary.address, 1):
            return False
        return any("run_backup" in stack for stack in functions.of_threads(self.target, tid=self.target.pid))

    def note_standing_by(self, problems: Problems) -> None:
        if self.is_standing_by:
            problems.gap(
                NotInControl.code,
                "this is a backup controller in standby, which serves no jobs",
                ASK_THE_PRIMARY,
            )

    @lazy
    def step_type(self) -> Type:
        return self.target.type("step_record_t", "struct step_record")

    @lazy
    def partition_type(self) -> Type:
        return self.target.type("struct part_record", "part_record_t")

    def noted_time(self, name: str) -> int:
        symbol = self.symbol(name)
        with contextlib.suppress(Incomplete):
            return self.memory.word(symbol.address) if symbol else 0
        return 0

    @lazy
    def now(self) -> float:
        """A plain core does not say when it was made, so the latest time that the controller noted stands in."""
        if self.target.is_time_exact:
            return self.target.taken_at
        noted = list(map(self.noted_time, _CLOCKS))
        with contextlib.suppress(Incomplete):
            noted.append(self.variable("slurmctld_diag_stats").number("job_states_ts", 0))
        return max(noted)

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
                "this controller has no job list, so it is starting or ending",
                "If it was starting, look again.",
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
            if symbol:
                return {"jobs": self.list_shape.count_in(self.memory, self.memory.word(symbol.address))}
        return {}
