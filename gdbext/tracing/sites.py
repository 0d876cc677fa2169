"""Naming the code that allocates, past the wrappers of malloc."""

import os
import re
from typing import List, NamedTuple, Optional

from gdbext.control.interface import Caller
from gdbext.daemons.insight import Insight
from gdbext.target.target import Target
from gdbext.tracing.call_stacks import Stack

_RUNTIME = re.compile(r"lib(c|stdc\+\+|pthread)[.-]|ld-")
_WRAPPER = re.compile(r"alloc(ate)?(_n?z)?$|strn?dup$|^operator new|^(std|__gnu_cxx)::")
_BRACKETED = re.compile(r"(?<!operator)(?<!operator<)(<[^<>()]*>|\([^<>()]*\))| \[clone [^]]*]")
CHAIN_LENGTH = 3  # frames in the name of a site


class Frame(NamedTuple):
    function: Optional[str]
    file: Optional[str]
    line: Optional[int]
    module: Optional[str]
    offset: int  # in the module's file

    @property
    def name(self) -> str:
        return self.function or f"{self.module or '?'}+{self.offset:#x}"

    @property
    def source(self) -> Optional[str]:
        return f"{self.file}:{self.line}" if self.file else None


class Site(NamedTuple):
    """One call stack that allocates."""

    calls: int
    sampled: int
    frames: List[Frame]  # innermost first
    own_frames: List[Frame]  # without the runtime, wrappers and helpers, unless there is nothing else

    @property
    def name(self) -> str:
        return " < ".join(frame.name for frame in self.own_frames[:CHAIN_LENGTH])


def site_of(stack: Stack, target: Target, insight: Insight) -> Site:
    frames = [_frame(target, caller) for caller in stack.callers]
    own = [frame for frame in frames if not _is_plumbing(frame, insight)]
    return Site(stack.calls, stack.samples, frames, own or frames)


def _frame(target: Target, caller: Caller) -> Frame:
    module = target.modules.at(caller.pc)
    return Frame(
        function=plain_name(caller.function) or None,
        file=os.path.basename(caller.source.file) if caller.source else None,
        line=caller.source.line if caller.source else None,
        module=module.name if module else None,
        offset=caller.pc - (module.bias if module else 0),
    )


def plain_name(function: str) -> str:
    """Without the template arguments, parameters and return type that a C++ symbol has."""
    name, count = function.replace("(anonymous namespace)::", ""), 1
    while count:
        name, count = _BRACKETED.subn("", name)
    return name if "operator" in name else name.replace(" const", "").rpartition(" ")[2]


def _is_plumbing(frame: Frame, insight: Insight) -> bool:
    function = frame.function or ""
    is_generic = _RUNTIME.match(frame.module or "") or _WRAPPER.search(function)
    return bool(is_generic) or insight.is_helper(function, frame.file or "")
