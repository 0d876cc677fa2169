"""The limits on size in docs/safety.md that no damaged sample reaches."""

import struct
from pathlib import Path

import pytest

from gdbext.base.errors import Unreadable, UsageError
from gdbext.cdata import memory
from gdbext.daemons.slurm.common import bitmaps, hostlist, lists
from gdbext.daemons.slurm.ctld import nodes
from gdbext.daemons.torque import chains
from gdbext.render.style import USUAL_ROWS
from gdbext.target import debugger
from tests.support.fakes import FakeMemory


def test_the_manual_gives_the_limits_that_hold():
    manual = (Path(__file__).parents[2] / "docs/safety.md").read_text()
    rows = (
        f"| One read of the daemon's memory | {memory.LARGEST_READ >> 30} GiB |",
        f"| Slurm's nodes | {nodes.MOST_NODES:,} |",
        f"| A Slurm list | {lists.LONGEST // 10**6} million elements |",
        f"| A Slurm bitmap | {bitmaps.MOST_BITS // 10**6} million bits |",
        f"| A Torque list | {chains.MOST_ELEMENTS // 10**6} million elements |",
        f"| A stack | {debugger.MOST_FRAMES} frames |",
        f"| A table in text | {USUAL_ROWS} rows",
    )
    assert [row for row in rows if row not in manual] == []


def test_an_absurd_length_is_not_read():
    with pytest.raises(Unreadable, match="not plausible"):
        FakeMemory({0x1000: bytes(8)}).read(0x1000, (1 << 30) + 1)


def test_a_hostlist_of_over_a_million_names_is_refused():
    assert len(hostlist.expand("n[1-1000000]")) == 10**6
    with pytest.raises(UsageError, match="more than 1,000,000"):
        hostlist.expand("n[0-1000000]")


def test_a_torque_list_past_the_limit_is_damage(monkeypatch):
    monkeypatch.setattr(chains, "MOST_ELEMENTS", 2)
    links = [0x1000 + 24 * index for index in range(7)]
    words = [
        word for at, link in enumerate(links) for word in (links[at - 1], links[(at + 1) % 7], at and link)
    ]
    chain = chains.walk_links(FakeMemory({0x1000: struct.pack("<21Q", *words)}), 0x1000)
    assert chain.damage and chain.elements[:2] == links[1:3]
