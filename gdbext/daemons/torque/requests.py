"""Requests, whose two unions are told by `rq_type` and by the reply's `brp_choice`."""

import functools
from typing import Iterator, Optional, Tuple

from gdbext.cdata.types import Type
from gdbext.heap.glibc.blocks import Blocks
from gdbext.heap.naming.hints import Identity

# The members that hold pointers, by the tags that choose them.
_REPLIES = {5: "brp_select", 6: "brp_status", 7: "brp_txt", 9: "brp_rescq"}
_REQUESTS = {
    number: member
    for member, numbers in {
        "rq_queuejob": (1,),
        "rq_jobcred": (2,),
        "rq_jobfile": (3, 57),
        "rq_delete": (6,),
        "rq_hold": (7,),
        "rq_manager": (9, 27),
        "rq_message": (10,),
        "rq_modify": (11, 28),
        "rq_release": (13,),
        "rq_run": (15, 23),
        "rq_select": (16, 51),
        "rq_status": (19, 20, 21, 58),
        "rq_rescq": (24,),
        "rq_cpyfile": (48, 54, 55),
        "rq_jobobit": (56,),
    }.items()
    for number in numbers
}
_MOST_TYPES, _MOST_CHOICES = 100, 10
_TIMES = range(1_000_000_000, 1 << 32)


def by_tags(request: Type, blocks: Blocks) -> Iterator[Tuple[int, Identity]]:
    @functools.lru_cache(maxsize=None)
    def identity(asks: Optional[str], answers: Optional[str]) -> Identity:
        narrowed = _narrowed(_narrowed(request, "rq_ind", asks), "rq_reply.brp_un", answers)
        return Identity(narrowed, f"its tags choose {asks or 'no request'} and {answers or 'no reply'}")

    for block in blocks.fitting(request.size):
        record = blocks.target.record(request, block.address)
        kind, choice = record.number("rq_type"), record.number("rq_reply.brp_choice")
        if 0 <= kind < _MOST_TYPES and 0 <= choice < _MOST_CHOICES and record.number("rq_time") in _TIMES:
            yield block.address, identity(_REQUESTS.get(kind), _REPLIES.get(choice))


def _narrowed(record: Type, path: str, member: Optional[str]) -> Type:
    """`record`, where the union at `path` has only that member; or all, if it is not known."""
    name, _, rest = path.partition(".")
    if member is None:
        return record
    if name:
        fields = [
            f._replace(type=_narrowed(f.type, rest, member)) if f.name == name else f for f in record.fields
        ]
    else:
        fields = [field for field in record.fields if field.name == member] or record.fields
    return Type(
        record.kind, record.name, record.size, fields=lambda: fields, canonical_name=record.canonical_name
    )
