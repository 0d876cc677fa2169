"""The job queue's hash table, which no exported symbol names. Vtables name the rest of a schedd's heap."""

import contextlib
import itertools
from typing import Iterator, List, Optional, Set

from gdbext.base.errors import Unreadable
from gdbext.cdata.layouts import pointer_to
from gdbext.cdata.types import Field, Type
from gdbext.daemons.condor import queue
from gdbext.heap.glibc.arenas import writable_data
from gdbext.heap.glibc.blocks import Blocks
from gdbext.heap.naming.hints import Anchor, HeapHints
from gdbext.target.target import Target

# A table starts with two ints, its size and its count. A bucket starts with two more, a cluster and a proc.
_TWO_INTS = 8
_BUCKETS_TRIED = 256


class CondorHeapHints(HeapHints):
    def __init__(self, target: Target) -> None:
        self._target = target
        self._memory = target.memory

    def anchors(self, blocks: Blocks) -> Iterator[Anchor]:
        program, word = self._target.modules.executable, self._target.arch.word
        vtables = {queue.vtable(self._target, name) for name in (queue.JOB_CLASS, queue.CLUSTER_CLASS)}
        if program is None or program.has_dwarf or not any(vtables):
            return
        for start, end in writable_data(program):
            start += -start % word
            for address in filter(None, self._memory.words(start, (end - start) // word)):
                block = blocks.at(address)
                if block and block.address == address and self._is_job_table(blocks, address, vtables):
                    yield Anchor("JobQueue", _table_type(block.size, word), address)
                    return

    def _is_job_table(self, blocks: Blocks, address: int, vtables: Set[Optional[int]]) -> bool:
        memory, word = self._memory, self._target.arch.word
        with contextlib.suppress(Unreadable):
            size, count = memory.integers(address, 4, 2)
            slots = blocks.at(memory.word(address + _TWO_INTS))
            # It has an entry for each job, and others for clusters.
            if slots and 0 < size * word <= slots.size and count > (queue.stated_jobs(self._target) or 0):
                buckets = itertools.islice(filter(None, memory.words(slots.address, size)), _BUCKETS_TRIED)
                return any(memory.word(memory.word(bucket + _TWO_INTS)) in vtables for bucket in buckets)
        return False


def _table_type(size: int, word: int) -> Type:
    def bucket_fields() -> List[Field]:
        ad = pointer_to(Type("struct", "JobQueueBase", 0), word)
        return [Field("value", _TWO_INTS, ad), Field("next", _TWO_INTS + word, pointer_to(bucket, word))]

    bucket = Type("struct", "HashBucket of JobQueue", _TWO_INTS + 2 * word, fields=bucket_fields)
    slots = [Field("ht", _TWO_INTS, pointer_to(pointer_to(bucket, word), word))]
    return Type("struct", "HashTable of JobQueue", size, fields=lambda: slots)
