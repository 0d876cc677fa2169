"""The part of a file system that we leave free, as the daemon's state and log may be on it."""

import errno
import os
from typing import Optional, Union

NOTE = "A tenth of a file system, up to 1 GB, is left free for the daemon."
_MOST_BYTES, _SHARE = 10**9, 10


class Reached(OSError):
    def __init__(self) -> None:
        super().__init__(errno.ENOSPC, "No space left but the reserve that is kept for the daemon")


def room_above(file: Union[int, str]) -> Optional[int]:
    """The free bytes of its file system that we may use; negative within the reserve, None if it does not say."""
    status = os.statvfs(file)
    reserve = min(_MOST_BYTES, status.f_blocks * status.f_frsize // _SHARE)
    return status.f_bavail * status.f_frsize - reserve if status.f_blocks else None


def require(file: Union[int, str], size: int) -> None:
    room = room_above(file)
    if room is not None and room < size:
        raise Reached
