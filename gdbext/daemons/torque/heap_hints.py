"""What pbs_server's types do not say about its heap: where embedded links lead, and what lost blocks were."""

import re
import struct
from typing import Iterator, Optional, Sequence, Tuple

from gdbext.base.lazy import lazy
from gdbext.cdata.types import Type
from gdbext.daemons.torque import requests
from gdbext.daemons.torque.attribute_types import NamedAttributes
from gdbext.heap.glibc.blocks import Blocks
from gdbext.heap.naming.hints import (
    BORROWS,
    ELEMENT,
    OWNS,
    Anchor,
    HeapHints,
    Identity,
    Pointer,
    Signs,
    opaque,
)
from gdbext.heap.naming.paths import asked
from gdbext.target.target import Target

LOST_STRING = "string (decode_str)"

# By the name of a list's head, then of the link in its elements: the struct that is on that list.
_HEADS = {
    "svr_alljobs": "job",
    "svr_newjobs": "job",
    "svr_queues": "pbs_queue",
    "svr_jobarrays": "job_array",
    "svr_requests": "batch_request",
    "task_list_immed": "work_task",
    "task_list_timed": "work_task",
    "task_list_event": "work_task",
    "dp_jobs": "depend_job",
    "rq_attr": "svrattrl",
    "rq_select": "svrattrl",
    "rq_pair": "rqfpair",
    "brp_status": "brp_status",
    "brp_attr": "svrattrl",
}
_LINKS = {
    "ji_alljobs": "job",
    "qu_link": "pbs_queue",
    "all_arrays": "job_array",
    "rq_link": "batch_request",
    "wt_linkall": "work_task",
    "rs_link": "resource",
    "dp_link": "depend",
    "dc_link": "depend_job",
    "al_link": "svrattrl",
    "fp_link": "rqfpair",
    "brp_stlink": "brp_status",
}
# A second list of what one of those above owns.
_SECOND_LISTS = re.compile(r"qu_jobs|ji_jobque|ji_svrtask|wt_linkobj|\w+_array_sum")
_BACK_POINTERS = ("ji_qhdr", "ji_arraystruct", "at_jinfo", "ll_struct")
_CURSORS = ("as_next", "as_string[*]", "tdis_leadp", "tdis_trailp", "tdis_eod")
# The anchor follows the first with names. In a union that has no name, such as a resource's, strings prevail.
_UNSURE = re.compile(r"^server\.sv_attr\[|at_val\.at_(list|arst)")
_NOTHING = Type("void", "void", 0)
_JOB_ID = re.compile(r"\d+(\[\d*\])?(\.\S+)?")
_MALLOC_SLACK = 40  # how much more than was asked for a block may have
_LONGEST_STRING = 1 << 20


class TorqueHeapHints(HeapHints):
    def __init__(self, target: Target) -> None:
        self._target = target
        self._memory = target.memory
        self._named = NamedAttributes(target)

    def _struct(self, name: str) -> Type:
        return self._target.type(f"struct {name}", name)

    @lazy
    def _job(self) -> Type:
        return self._named.within(self._struct("job"), "ji_wattr", "job_attr_def")

    @lazy
    def _queue(self) -> Type:
        return self._named.within(self._struct("pbs_queue"), "qu_attr", "que_attr_def")

    def first_owners(self) -> Sequence[str]:
        return ("svr_alljobs", "alljobs", "svr_queues", "pbsndmast", "allnodes")

    def anchors(self, blocks: Blocks) -> Iterator[Anchor]:
        array = self._target.variable("server").member("sv_attr")
        yield Anchor("server.sv_attr", self._named.array(array.type, "svr_attr_def"), array.address)

    def variants(self, blocks: Blocks) -> Iterator[Tuple[int, Identity]]:
        return requests.by_tags(self._struct("batch_request"), blocks)

    def pointer(self, owner: Optional[Type], field: str) -> Optional[Pointer]:
        *_, holder, member = ["", *field.split(".")]
        if member in _BACK_POINTERS or member in _CURSORS or _UNSURE.search(field):
            return Pointer(_NOTHING, BORROWS)
        if member not in ("ll_next", "ll_prior"):
            return None
        headed = _HEADS.get(holder) or self._named.list_elements.get(holder)
        element = headed or _LINKS.get(holder)
        type_ = self._struct(element) if element else _NOTHING
        if member == "ll_prior" or _SECOND_LISTS.fullmatch(holder):
            return Pointer(type_, BORROWS, interior=True)
        return Pointer(type_, ELEMENT if headed else OWNS, interior=True)

    def identify(self, signs: Signs, expected: Optional[Type]) -> Optional[Identity]:
        if expected and expected.has("ji_wattr"):
            return Identity(self._job, "type of the pointer to it")
        if expected and expected.has("qu_attr"):
            return Identity(self._queue, "type of the pointer to it")
        return None

    def inspect(self, address: int, size: int) -> Optional[Identity]:
        return (
            self._as_strings(address, size)
            or asked(lambda: self._as_job(address, size))
            or self._as_string(address, size)
        )

    def _as_strings(self, address: int, size: int) -> Optional[Identity]:
        """The header of an `array_strings` is known without debug info too."""
        arch = self._target.arch
        head = struct.Struct(f"<3i{-12 % arch.word}x3{arch.word_format}")
        if size < head.size:
            return None
        slots, used, room, buffer, free, first = head.unpack(self._memory.read(address, head.size))
        spare = size - head.size - (slots - 1) * arch.word
        if not (0 < used <= slots and first == buffer < free <= buffer + room and spare >= -size // 4):
            return None
        type_ = asked(lambda: self._struct("array_strings")) or opaque("struct array_strings")
        return Identity(type_, "its pointers lead into its one buffer, as decode_arst leaves them")

    def _as_job(self, address: int, size: int) -> Optional[Identity]:
        type_ = self._job
        if not 0 <= size - type_.size < _MALLOC_SLACK:
            return None
        job_id = self._target.record(type_, address).text("ji_qs.ji_jobid")
        return Identity(type_, "its size, and a job id in ji_jobid") if _JOB_ID.fullmatch(job_id) else None

    def _as_string(self, address: int, size: int) -> Optional[Identity]:
        text = self._memory.c_string(address, _LONGEST_STRING)
        if not (text and size - len(text) <= _MALLOC_SLACK and text.decode("utf-8", "replace").isprintable()):
            return None
        return Identity(opaque(LOST_STRING), "text that fills its block, as an attribute's value does", True)
