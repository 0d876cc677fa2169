"""Lists as people type them, and what they may have meant."""

import difflib
import re
from typing import Iterable, List


def split(text: str) -> List[str]:
    """At commas and white space, but not inside brackets, as in `n[1,3] n7`."""
    return [re.sub(r"\s", "", word) for word in re.findall(r"(?:\[[^\]]*\]|[^,\s])+", text)]


def nearest(word: str, known: Iterable[str]) -> str:
    """As in `Did you mean idle? `, to put before the advice; "" if nothing is near."""
    by_case = {each.lower(): each for each in known if each}
    close = difflib.get_close_matches(word.lower(), by_case, 1, 0.7)
    close += [each for each in by_case if sorted(each) == sorted(word.lower())]  # too short for a ratio
    close += sorted((each for each in by_case if len(word) > 2 and word.lower() in each), key=len)
    return f"Did you mean {by_case[close[0]]}? " if close else ""
