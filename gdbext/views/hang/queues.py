"""Work that waits untaken, in words."""

from typing import Sequence

from gdbext.base import units
from gdbext.report import Row
from gdbext.views.hang import chains
from gdbext.waits import queues
from gdbext.waits.queues import Queue


def in_words(alike: Sequence[Queue]) -> str:
    first, total = alike[0], sum(queue.amount for queue in alike)
    if first.channel is None:
        return f"{units.signal_name(first.amount)} was sent to the daemon, and no thread takes it"
    where = f"descriptor {first.channel.descriptor} ({chains.channel(first.channel)})"
    where += f" and {len(alike) - 1:,} more" * (len(alike) > 1)
    age = f", for {units.duration(first.seconds)}" if first.seconds >= 1 else ""
    return {
        queues.BACKLOG: f"{units.plural(total, 'connection waits', 'connections wait')} to be accepted on {where}",
        queues.UNREAD: f"{units.plural(total, 'byte waits', 'bytes wait')} to be read on {where}",
        queues.UNSENT: f"{units.plural(total, 'byte waits', 'bytes wait')} for the other end of {where}",
        queues.ASKED: f"no answer has come on {where}",
        queues.UNANSWERED: f"a client has had no answer to the request that the daemon read from {where}",
    }[first.kind] + age


def details(alike: Sequence[Queue]) -> Row:
    return {
        "queue": alike[0].kind,
        "descriptors": [queue.channel.descriptor for queue in alike if queue.channel],
        "amount": sum(queue.amount for queue in alike),
    }
