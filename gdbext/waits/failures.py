"""A call that keeps failing: when to suspect one, and what a trace of the thread shows."""

import collections
import errno
import re
from typing import AbstractSet, Dict, List, NamedTuple, Optional, Sequence, Tuple

from gdbext.linux import sleeps
from gdbext.linux.call_trace import Returned

END_OF_FILE = 0
# These are trouble whatever else the loop gets done.
HARD = (
    errno.ECONNREFUSED,
    errno.EHOSTUNREACH,
    errno.ENETUNREACH,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOSPC,
    errno.EDQUOT,
)
# By error, the calls for which it does not just mean "no work yet".
_FRUITLESS = {
    **dict.fromkeys(
        (*HARD, errno.EROFS, errno.EIO, errno.ESTALE, errno.EBADF, errno.EPIPE, errno.ECONNRESET),
        "connect|accept|open|socket|pipe|write|send|read|recv|mkdir|sync",
    ),
    **dict.fromkeys((errno.ENOENT, errno.ETIMEDOUT, errno.EINPROGRESS, errno.EADDRNOTAVAIL), "connect"),
    **dict.fromkeys((errno.EEXIST, errno.EACCES), "open|mkdir|fcntl|lockf|connect"),
    errno.EADDRINUSE: "bind",
    errno.EAGAIN: "flock|fcntl|lockf|send|write|connect|fork|clone|pthread_create",
    END_OF_FILE: "read|recv",
}


class Failure(NamedTuple):
    call: str
    error: int  # or END_OF_FILE
    descriptor: Optional[int]
    path: str
    times: int


def may_give(error: int, functions: AbstractSet[str]) -> bool:
    pattern = re.compile(rf"_*f?({_FRUITLESS.get(error, '$^')})(\d+|v|to|from|msg|at|_chk)?$")
    return any(map(pattern.match, functions))


def is_telling(error: int) -> bool:
    return error in _FRUITLESS and error != END_OF_FILE


def moves_data(trace: Sequence[Returned]) -> bool:
    """Writing alone does not count, as a loop that fails may log each time."""
    return any(
        (call.kind == sleeps.ACCEPT and result >= 0)
        or (call.kind == sleeps.READ and result > 0)
        or (
            call.kind == sleeps.WRITE and result > 0 and path.startswith("socket:") and (call.number or 0) > 2
        )
        for call, result, path in trace
    )


def find(trace: Sequence[Returned], is_spinning: bool) -> Optional[Failure]:
    """The commonest call that never succeeds. In a loop that spins, even "no work yet" is a failure."""
    alike: Dict[Tuple[str, Optional[int]], List[Returned]] = collections.defaultdict(list)
    for each in trace:
        is_transfer = each.call.kind == sleeps.READ or each.call.call in ("write", "send")
        alike[each.call.call, each.call.number if is_transfer else None].append(each)
    is_fruitful = moves_data(trace)
    for results in sorted(alike.values(), key=len, reverse=True):
        # The trace may have ended before the last connect did.
        call, result, path = ([each for each in results if each.result != -errno.EINPROGRESS] or results)[-1]
        fails = all(each.result < 0 or (each.result == 0 and call.kind == sleeps.READ) for each in results)
        if not fails or len(results) < 2 or call.kind in (sleeps.NAP, sleeps.FUTEX):
            continue
        # The end of a file that may grow is how a log is followed.
        is_fruitless = may_give(-result, {call.call}) and bool(result or not path.startswith("/"))
        if (-result in HARD and is_fruitless) or (not is_fruitful and (is_spinning or is_fruitless)):
            descriptor = None if call.kind == sleeps.CHILD or call.call == "connect" else call.number
            return Failure(
                call.call, -result, descriptor, path if descriptor is not None else call.path, len(results)
            )
    return None


def never(trace: List[Returned]) -> bool:
    return False


def is_cleared(trace: List[Returned]) -> bool:
    """A whole turn of a loop that naps has shown nothing to fail."""
    naps = sum(each.call.kind == sleeps.NAP for each in trace)
    return naps >= 2 and find([*trace, *trace], False) is None
