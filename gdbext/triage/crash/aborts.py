"""SIGABRT that the process sent itself: glibc's checks, assertions, exceptions and failed allocations."""

import contextlib
import errno
import re
from typing import Optional

from gdbext.base import units
from gdbext.base.errors import Unreadable
from gdbext.cdata.cxx_names import demangled_class
from gdbext.dataflow.backward_slice import Tracer
from gdbext.dataflow.origins import CONSTANT
from gdbext.libc import threads
from gdbext.stacks.frames import HELPER, OWN, Stack
from gdbext.target.target import Target
from gdbext.triage.crash import exhaustion
from gdbext.triage.crash.cause import FIND_WRITER, KEEP_CORE, Cause
from gdbext.triage.crash.fault import Fault

_FREES = re.compile(r"free$|realloc$|^operator delete")
_BAD_FREE = re.compile(r"double free|invalid pointer|free\(\): invalid size")
_HEAP_CHECK = re.compile(r"alloc|free|corrupt|tcache|chunk")
_THROWS = re.compile(r"__cxa_(re)?throw|std::terminate")
_EXCEPTION_CLASS = b"GNUCC++\0"[::-1]
_EXCEPTION_REACH = 144
_ABSURD_REQUEST = 1 << 30
_LONGEST_MESSAGE = 400


def explain(fault: Fault, tracer: Tracer) -> Cause:
    stack = fault.stack
    caller = stack.first(OWN, HELPER, start=fault.level)
    called = tracer.called_by(caller) if caller else ""
    said = _last_words(stack.target)
    if said:
        call = tracer.point(caller) if caller else None
        cause = _glibc_check(said, called)
        if call and cause.bad is None and cause.code in ("bad-free", "buffer-overrun"):
            passed = tracer.argument(call, 0)
            # An allocator of the daemon's own steps back to its header first.
            cause = cause._replace(bad=passed.root if passed.offset < 0 else passed)
        return cause._replace(details={"abort_message": said})
    thrown = _exception(stack)
    helpers = [place.function for place in stack.places[caller or 0 : stack.own_level(fault.level) + 1]]
    allocator = next(filter(exhaustion.ALLOCATES.search, [called, *helpers]), None)
    if thrown == "std::bad_alloc" or allocator:
        gave_up = f"{thrown} was thrown and not caught" if thrown else f"{allocator} gave up"
        return exhaustion.failed_allocation(gave_up + _absurd_request(tracer, stack.own_level(fault.level)))
    if thrown:
        return Cause(
            "uncaught-exception", f"{thrown} was thrown and not caught", details={"exception": thrown}
        )
    if threads.errno(stack.target, stack.thread_descriptor) == errno.ENOMEM:
        return exhaustion.failed_allocation("the daemon called abort() with errno at ENOMEM")
    ending = "std::terminate" if called.startswith("std::terminate") else "abort"
    reason = _logged_reason(tracer, stack.own_level(fault.level))
    message = f'the daemon gave up with "{reason}"' if reason else f"the daemon called {ending}()"
    advice = "The last lines of its log should say why. " + KEEP_CORE
    return Cause("aborted", message, advice, details={"abort_message": reason})


def _last_words(target: Target) -> str:
    """glibc keeps the message of a failed check, after its length."""
    symbol = target.symbol("__abort_msg")
    with contextlib.suppress(Unreadable):
        message = target.memory.word(symbol.address) if symbol else 0
        return target.memory.text(message + 4, _LONGEST_MESSAGE).strip() if message else ""
    return ""


def _glibc_check(said: str, called: str) -> Cause:
    quoted = f'glibc says "{said}"'
    if "stack smashing" in said:
        advice = "Look for a copy into a local array of that function. " + KEEP_CORE
        return Cause("stack-smashed", f"a local buffer was overrun: {quoted}", advice)
    if "buffer overflow" in said:
        return Cause(
            "buffer-overrun",
            f"{re.sub('^__|_chk$', '', called)} would have overrun {{}}: {quoted}",
            noun="a buffer",
        )
    if "ssertion" in said and "malloc.c" not in said and "malloc assertion" not in said:
        return Cause("assertion-failed", f'an assertion failed: "{said}"')
    if _BAD_FREE.search(said) and _FREES.search(called):
        what = (
            "was freed twice"
            if "double free detected" in said
            else "is not a live heap block, or its header was overwritten"
        )
        return Cause("bad-free", f"bad free: {{}} {what}; {quoted}", FIND_WRITER, noun="the pointer")
    if _HEAP_CHECK.search(said):
        return Cause(
            "heap-corrupt", f"the heap is damaged, as {called or 'malloc'} found: {quoted}", FIND_WRITER
        )
    return Cause("aborted", f"the C library gave up: {quoted}")


def _exception(stack: Stack) -> str:
    """The type being thrown. The throwing frame keeps a pointer to or near the header, which names it."""
    memory, word = stack.target.memory, stack.target.arch.word
    throwing = [level for level, place in enumerate(stack.places) if _THROWS.match(place.function)]
    for level in reversed(throwing):
        for value in stack.registers(level).values():
            with contextlib.suppress(Unreadable):
                start = value - _EXCEPTION_REACH
                found = memory.read(start, 2 * _EXCEPTION_REACH).find(_EXCEPTION_CLASS)
                if found >= 0:
                    type_info = memory.word(start + found - memory.arch.library.exception_type)
                    if stack.target.modules.at(type_info):
                        return demangled_class(memory.text(memory.word(type_info + word), 256).lstrip("*"))
    return "a C++ exception" if any("throw" in stack.places[level].function for level in throwing) else ""


def _absurd_request(tracer: Tracer, own_level: int) -> str:
    levels = {tracer.stack.physical_level(level) for level in range(own_level)}
    sizes = [
        value
        for level in levels
        for name, _, value in tracer.variables(level)
        if value
        and name.level < own_level
        and name.type.kind == "integer"
        and re.search("size|bytes", name.text)
    ]
    return f" on a request for {units.size(max(sizes))}" if max(sizes, default=0) >= _ABSURD_REQUEST else ""


def _logged_reason(tracer: Tracer, own_level: int) -> Optional[str]:
    """The format given to a function that logs and aborts. It is part of the program, so it holds no data."""
    call = tracer.point(own_level)
    if call is None or not own_level or tracer.stack.places[own_level - 1].role != HELPER:
        return None
    memory, first = tracer.target.memory, tracer.argument(call, 0)
    region = memory.region_at(first.value) if first.value and first.root.kind == CONSTANT else None
    if first.value and region and region.path and "w" not in region.permissions:
        with contextlib.suppress(Unreadable):
            return memory.text(first.value, _LONGEST_MESSAGE).strip()
    return None
