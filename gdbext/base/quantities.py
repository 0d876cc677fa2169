"""Times, sizes and counts, as people, Slurm, systemd and gdbext itself write them."""

import argparse
import re
import unicodedata
from typing import Dict

_NUMBER = r"(?:\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?:\.\d*)?|\.\d+"
_TIMES = {
    word: length
    for length, words in (
        (1e-6, "us usec μs microsecond"),
        (1e-3, "ms msec millisecond"),
        (1, "s sec second"),
        (60, "m min minute"),
        (3600, "h hr hour"),
        (86400, "d day"),
        (604800, "w wk week"),
        (2629800, "month"),
        (31557600, "y yr year"),
    )
    for each in words.split()
    for word in ([each, each + "s"] if len(each) > 1 else [each])
}
_SIZES: Dict[str, float] = {"b": 1, "byte": 1, "bytes": 1}
for _power, _name in enumerate(("kilo", "mega", "giga", "tera", "peta"), 1):
    _SIZES.update(dict.fromkeys((f"{_name[0]}b", f"{_name}byte", f"{_name}bytes"), 1000**_power))
    _SIZES.update(dict.fromkeys((_name[0], f"{_name[0]}i", f"{_name[0]}ib"), 1024**_power))
_IN_WORDS = (
    (r"^half an? ", "0.5 "),
    (r"^(an?|one) ", "1 "),
    (r"^hourly$", "1h"),
    (r"^daily$", "1d"),
    (r",? and |, ", " "),
)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def _sum(text: str, plain: str, units: Dict[str, float], example: str) -> float:
    """Of terms such as `1h 30min`. Only a number that stands alone may lack a unit."""
    terms = re.findall(rf"({_NUMBER}) ?([^\W\d]+) ?", plain)
    if re.fullmatch(_NUMBER, plain):
        total = float(plain.replace(",", ""))
    elif "".join(map("".join, terms)) == plain.replace(" ", "") and all(unit in units for _, unit in terms):
        total = sum(float(number.replace(",", "")) * units[unit] for number, unit in terms)
    else:
        total = 0
    if not total:
        hint = "; write a fraction with a point" * bool(re.search(r"\d,\d\d?(?!\d)", plain))
        raise argparse.ArgumentTypeError(f"`{text}` is not {example}{hint}")
    return total


def seconds(text: str) -> float:
    plain = _plain(text)
    # Slurm's M:S, H:M:S, D-H, D-H:M and D-H:M:S.
    clock = re.fullmatch(r"(?:(\d{1,5})-|(?=\d+:))(\d{1,9}(?::\d\d?){0,2})", plain)
    if clock:
        days, parts = clock.group(1), clock.group(2).split(":")
        letters = "hms" if days or len(parts) == 3 else "ms"
        plain = f"{days or 0}d" + "".join(map("".join, zip(parts, letters)))
    for pattern, replacement in _IN_WORDS:
        plain = re.sub(pattern, replacement, plain)
    return _sum(text, plain, _TIMES, "a time above 0, such as 30s, 1h 30min or 00:10:00")


def byte_count(text: str) -> int:
    return int(_sum(text, _plain(text), _SIZES, "a size above 0, such as 500MB, 4000M or 2GiB"))


def count(text: str) -> int:
    plain = _plain(text)
    if not re.fullmatch(r"\d{1,3}(,\d{3})+|\d+", plain) or not int(plain.replace(",", "")):
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number above 0")
    return int(plain.replace(",", ""))
