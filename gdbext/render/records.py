"""What is said of a JSON record that another run of gdbext made, of this release or an earlier one."""

from typing import Any, List, Optional

from gdbext.base.problems import NOTE, SEVERITIES
from gdbext.report import EXIT_CODES, Row

_SHAPE = {"command": str, "target": dict, "summary": dict, "findings": list, "unchecked": list}
_WORDS = ("code", "message", "advice")


def is_record(value: Any) -> bool:
    if not isinstance(value, dict) or not all(
        isinstance(value.get(key), kind) for key, kind in _SHAPE.items()
    ):
        return False
    items = value["findings"] + value["unchecked"]
    return (
        all(
            isinstance(item, dict) and all(isinstance(item.get(key), str) for key in _WORDS) for item in items
        )
        and all(item.get("severity") in SEVERITIES for item in value["findings"])
        and value.get("status") in tuple(EXIT_CODES)
    )


def troubles(record: Row) -> List[Row]:
    """Its errors, then its warnings."""
    found = (each for each in record["findings"] if each["severity"] != NOTE)
    return sorted(found, key=lambda each: SEVERITIES.index(each["severity"]))


def cause(record: Row) -> Optional[Row]:
    """The finding or the gap that matters most."""
    return next(iter(troubles(record) or record["unchecked"]), None)


def signature(record: Row) -> str:
    """That of its crash or hang, or else its codes. Empty if it is clean."""
    codes = sorted({each["code"] for each in troubles(record) or record["unchecked"]})
    return str(record["summary"].get("signature") or "+".join(codes))
