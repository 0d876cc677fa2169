"""Sharing out the lists of one kind among their owners; what is left has none."""

import contextlib
import itertools
from typing import Dict, Iterable, List, Set

from gdbext.base import units
from gdbext.base.errors import Unreadable
from gdbext.base.problems import WARNING
from gdbext.daemons.slurm.ctld.controller import Controller
from gdbext.daemons.slurm.ctld.gres_leaks.list_scan import Census
from gdbext.daemons.slurm.ctld.gres_leaks.sizes import Scales
from gdbext.report import Column, Report, Row
from gdbext.target.target import unread_registers

NOBODY = "nobody"
_SAMPLES = 5


def destructors(controller: Controller, kind: str, owned: Iterable[int]) -> Set[int]:
    """The addresses by which lists of node, job or step gres name their destructor."""
    names = (f"_gres_{kind}_list_delete", f"gres_{kind}_list_delete")
    modules = controller.core_modules
    found = {symbol.address for module in modules for name in names for symbol in module.symbols_named(name)}
    if not found:
        raise controller.target.missing_debug_info(
            f"the function {names[0]}", modules[-1] if modules else None
        )
    # A program that is not position-independent knows a library's function by a stub of its own.
    for address in itertools.islice(filter(None, owned), 100):
        with contextlib.suppress(Unreadable):
            used = controller.target.record(controller.lists.type, address).number("fDel")
            if used in modules[0] and modules[0].symbol_at(used) is None:
                found.add(used)
    return found


class Account:
    def __init__(
        self, controller: Controller, census: Census, kind: str, lists: Set[int], owners: Dict[str, Set[int]]
    ) -> None:
        """A list with several owners counts for the first."""
        self.target, self.kind = controller.target, kind
        self.total = len(lists)
        self.orphans = set(lists)
        self.owned: Dict[str, int] = {}
        census.check_against(next(iter(owners.values())))
        for owner, addresses in owners.items():
            self.owned[owner] = len(self.orphans & addresses)
            self.orphans -= addresses
        self.orphan_bytes, self.is_exact = Scales(controller, census, kind).total(self.orphans)

    def rows(self) -> List[Row]:
        rows = [
            {"kind": self.kind, "owner": owner, "lists": count, "bytes": None}
            for owner, count in self.owned.items()
        ]
        return [
            *rows,
            {"kind": self.kind, "owner": NOBODY, "lists": len(self.orphans), "bytes": self.orphan_bytes},
        ]

    def loss(self) -> str:
        lists = units.plural(len(self.orphans), f"{self.kind} gres list has", f"{self.kind} gres lists have")
        return f"{lists} no owner ({'' if self.is_exact else 'about '}{units.size(self.orphan_bytes)})"

    def details(self) -> Row:
        samples = [hex(address) for address in sorted(self.orphans)[:_SAMPLES]]
        return {"kind": self.kind, "lists": len(self.orphans), "bytes": self.orphan_bytes, "samples": samples}


COLUMNS = (
    Column("kind", "GRES OF"),
    Column("owner", "OWNER"),
    Column("lists", "LISTS", "count"),
    Column("bytes", "BYTES", "bytes", optional=True),
)


def report_loss(
    report: Report, account: Account, code: str, explanation: str, advice: str, per_pointer: int = 1
) -> None:
    """Lists seem lost when their owners could not be read, and then nothing is claimed.

    `per_pointer` is how many lists one pointer may hold.
    """
    if not account.orphans:
        return
    target = account.target
    if len(account.orphans) <= len(target.unread_threads) * len(target.arch.preserved) * per_pointer:
        report.gap(*unread_registers(target, f"it proves no leak that {account.loss()}"))
    elif report.problems.gaps or report.problems.has_unread_records:
        report.gap("owners-unreadable", f"{account.loss()} that could be read, which does not prove a leak")
    else:
        report.find(code, WARNING, account.loss() + explanation, advice, **account.details())
