"""Numbers with a unit, as an option or a variable gives them."""

import argparse
import re
from typing import Dict


def parse(text: str, units: Dict[str, int], example: str) -> float:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d*)?|\.\d+) ?([a-z]*)", text.lower())
    if not match or match.group(2) not in units or not float(match.group(1)):
        raise argparse.ArgumentTypeError(f"`{text}` is not {example}")
    return float(match.group(1)) * units[match.group(2)]


def seconds(text: str) -> float:
    return parse(text, {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}, "a time above 0, such as 30s or 10m")
