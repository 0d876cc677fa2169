"""`$job(42)` inside an expression that is given to a command. It works with a profile too, where gdb has no types."""

import re
from typing import Callable, Collection, List, NamedTuple, Optional, Sequence, Tuple

from gdbext.base.errors import UsageError
from gdbext.cdata.types import Type

_CALL = re.compile(r"\$(\w+)\s*\(")
_MOST_CALLS = 20


class Pointer(NamedTuple):
    target: Optional[Type]  # None if it cannot be told
    address: int


def expand(expression: str, known: Collection[str], call: Callable[[str, Sequence[str]], Pointer]) -> str:
    """With a cast of its address in place of each call, the innermost first."""
    starts = [match for match in _CALL.finditer(expression) if match.group(1) in known]
    if len(starts) > _MOST_CALLS:
        raise UsageError(f"an expression may call up to {_MOST_CALLS} of gdbext's functions")
    for match in reversed(starts):
        arguments, end = _arguments(expression, match.end())
        type_, address = call(match.group(1), arguments)
        name = type_.name if type_ and re.fullmatch(r"(struct )?\w+", type_.name) else "void"
        expression = f"{expression[: match.start()]}(({name} *) {address:#x}){expression[end:]}"
    return expression


def _arguments(expression: str, start: int) -> Tuple[List[str], int]:
    depth, arguments = 0, []
    for mark in re.compile(r"[][(),]").finditer(expression, start):
        if depth == 0 and mark.group() in ",)":
            arguments.append(expression[start : mark.start()].strip().strip("\"'"))
            start = mark.end()
            if mark.group() == ")":
                return list(filter(None, arguments)), start
        depth += (mark.group() in "([") - (mark.group() in ")]")
    raise UsageError(f"cannot evaluate `{expression}`: a parenthesis is not closed")
