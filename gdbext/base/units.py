"""Numbers as people write them."""

import signal
import time
from typing import Iterable, Iterator, Sequence, Tuple


def size(count: float) -> str:
    """Bytes in decimal units, as in `19.4 MB`."""
    if abs(count) < 1000:
        return f"{count:.0f} B"
    for unit in ("kB", "MB", "GB", "TB"):
        count /= 1000
        if abs(count) < 999.95:
            return f"{count:.1f} {unit}"
    return f"{count / 1000:.1f} PB"


def signed_size(count: float) -> str:
    return ("+" if count > 0 else "") + size(count)


def amount(count: int, blocks: int) -> str:
    return f"{size(count)} in {plural(blocks, 'block')}"


def clock(epoch: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(epoch))
    except (OverflowError, OSError, ValueError):  # damaged memory holds any number
        return str(epoch)


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def duration(seconds: float) -> str:
    if abs(seconds) < 1:
        return f"{seconds * 1000:.0f} ms"
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if abs(seconds) >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.1f} s"


def slurm_time(seconds: int) -> str:
    """As squeue has it: `5:07`, `2:05:07` or `1-02:05:07`."""
    days, hours, rest = seconds // 86400, seconds // 3600 % 24, f"{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{days}-{hours:02}:{rest}" if days else f"{hours}:{rest}" if hours else rest[rest[0] == "0" :]


def zone(epoch: float) -> str:
    """That of `clock`, as in `CET (+0100)`."""
    return time.strftime("%Z (%z)", time.localtime(epoch)).replace("UTC (+0000)", "UTC")


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def listed(words: Sequence[str]) -> str:
    """As in `a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def runs(ascending: Iterable[int]) -> Iterator[Tuple[int, int]]:
    """The first and last number of each stretch of consecutive numbers."""
    numbers = iter(ascending)
    first = next(numbers, None)
    if first is None:
        return
    last = first
    for number in numbers:
        if number != last + 1:
            yield first, last
            first = number
        last = number
    yield first, last


def ranges(ascending: Iterable[int]) -> str:
    """As in `0-3,8`."""
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs(ascending))
