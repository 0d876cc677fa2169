"""Torque's pbs_server, in the C layout of 2.5 and the C++ layout of 6.1."""

import contextlib
from typing import Dict, Optional

from gdbext.base.errors import Incomplete
from gdbext.daemons.base import Daemon
from gdbext.daemons.insight import Insight
from gdbext.heap.naming.hints import HeapHints
from gdbext.target.target import Target


class Torque(Daemon):
    name = "pbs_server"

    @classmethod
    def recognises(cls, target: Target) -> bool:
        program = target.modules.executable
        return target.program == cls.name or bool(
            program and program.symbol("svr_attr_def") and program.symbol("server")
        )

    def version(self) -> Optional[str]:
        from gdbext.daemons.torque.server import version

        return version(self.target)

    def load(self) -> Dict[str, int]:
        from gdbext.daemons.torque.server import load

        return load(self.target)

    def never_shrinking(self) -> Dict[str, bool]:
        from gdbext.daemons.torque import connections

        is_ordinary = False
        with contextlib.suppress(Incomplete):
            found = connections.read(self.target, has_table=False)
            is_ordinary = found is not None and not connections.is_much(found.channels)
        return {"tcparray": is_ordinary}

    def heap_hints(self) -> HeapHints:
        from gdbext.daemons.torque.heap_hints import TorqueHeapHints

        return TorqueHeapHints(self.target)

    def insight(self) -> Insight:
        from gdbext.daemons.torque.insight import TorqueInsight

        return TorqueInsight(self.target)


DAEMONS = (Torque,)
