"""SIGSEGV and SIGBUS: which pointer or index was bad, and in what way."""

import contextlib
import re
import signal
from typing import List, Optional, Tuple

from gdbext import units
from gdbext.daemons.heap import heap_of
from gdbext.errors import Incomplete
from gdbext.heap.blocks import FREE
from gdbext.target.target import Target
from gdbext.triage.code import x86
from gdbext.triage.code.expressions import Speller, type_of
from gdbext.triage.code.function import signed
from gdbext.triage.code.origins import CONSTANT, LOAD, RESULT, SCALED, SUM, UNKNOWN, Origin, Point, Tracer
from gdbext.triage.crash import exhaustion
from gdbext.triage.crash.cause import KEEP_CORE, Cause
from gdbext.triage.crash.fault import SI_KERNEL, Fault
from gdbext.triage.stacks import HELPER, OWN, RUNTIME, insight_for, recursion

NEAR_NULL = 1 << 16
_MOST_ARGUMENTS = 8
_WIDEST_ACCESS = 256  # string functions round an address down, and read ahead of it
_STACK_REACH = 1 << 16
_IN_ALLOCATOR = re.compile(
    r"(__GI_)?_*(libc_|int_)?(malloc|calloc|realloc|c?free|(posix_)?memalign)$|operator "
)
FIND_WRITER = (
    "The damage was done earlier, by other code. To find it, run the daemon under valgrind or with "
    "-fsanitize=address on a test system. " + KEEP_CORE
)
_FIND_FREE = (
    "Other code freed the object while a pointer to it was kept. valgrind or -fsanitize=address on a "
    "test system shows which. " + KEEP_CORE
)
_LINK_SHIFT = 12


def explain(fault: Fault, tracer: Tracer) -> Cause:
    point = tracer.point(fault.level)
    return _stack_overflow(fault) or _bad_jump(fault, tracer, point) or _bad_access(fault, tracer, point)


def _stack_overflow(fault: Fault) -> Optional[Cause]:
    stack, memory = fault.stack, fault.stack.target.memory
    sp = stack.registers(fault.level).get("sp")
    if sp is None or fault.address is None or fault.signal != signal.SIGSEGV:
        return None
    on_stack = memory.region_at(sp)
    has_left_stack = on_stack is None or "w" not in on_stack.permissions
    if not -_STACK_REACH < fault.address - sp < (1 << 30 if has_left_stack else 1):
        return None
    region = next((r for r in memory.regions if r.end > sp and "w" in r.permissions and not r.path), None)
    size = f"its {units.size(region.size)} stack" if region else "its stack"
    cycle = recursion(stack.places)
    if cycle is None:
        advice = "Look for a large array or alloca() there. A larger `ulimit -s` (LimitSTACK=) may avoid it."
        return Cause("stack-overflow", f"stack overflow: the thread used up {size}", advice)
    functions = [place.function for place in stack.places[cycle.start : cycle.start + cycle.length]][::-1]
    tops = [stack.registers(cycle.start + turn * cycle.length).get("sp", 0) for turn in (1, 2)]
    depth = region.size // (tops[1] - tops[0]) if region and tops[1] > tops[0] else cycle.repeats
    return Cause(
        "stack-overflow",
        f"stack overflow: {' -> '.join([*functions, functions[0]])} recursed about {depth:,} times, through {size}",
        "Look for a loop in the data that it follows, such as jobs that depend on each other. " + KEEP_CORE,
        details={"recursion": functions, "depth": depth},
    )


def _bad_jump(fault: Fault, tracer: Tracer, point: Optional[Point]) -> Optional[Cause]:
    smashed = Cause("stack-smashed", "a function's return address was overwritten", FIND_WRITER)
    if point and point.instruction.is_a("ret"):
        return smashed
    stack = fault.stack
    pc = stack.frames[fault.level].pc
    if pc == fault.address:
        point = tracer.point(fault.level + 1)
        if point is None or not point.instruction.is_a("call", "jmp"):
            return smashed._replace(message=f"a jump or return led to {pc:#x}, where there is no code")
    if point is None or not point.instruction.is_a("call", "jmp"):
        return None
    if not point.instruction.operands:
        if pc != fault.address:
            return None
        pointer = Origin(UNKNOWN, pc)  # the function that was called made the jump
    else:
        pointer = tracer.operand(point, point.instruction.operands[0])
        if pc == fault.address:
            pointer.value = pc
        elif pointer.value is None:
            return None  # reading the function pointer is what failed
    return _bad_pointer(stack.target, pointer, "function pointer")


def _bad_access(fault: Fault, tracer: Tracer, point: Optional[Point]) -> Cause:
    stack, target = fault.stack, fault.stack.target
    access, address = _access(fault, tracer, point) if point else (None, fault.address)
    region = target.memory.region_at(address) if address is not None else None
    if fault.signal == signal.SIGBUS and region and region.path:
        message = f"the mapped file {region.path} was cut short, or could not be read"
        advice = "Was it overwritten in place, as by an upgrade, or is its file system full or gone? Restart."
        return Cause("mapped-file-lost", message, advice)
    caller = stack.first(OWN, HELPER, start=fault.level)
    if stack.places[fault.level].role == RUNTIME and caller is not None:
        call = tracer.point(caller)
        if access is None or access.root.kind == UNKNOWN or access.root.level < caller:
            access = (_bad_argument(tracer, call, address) if call else None) or access
        is_passed_in = access is not None and access.root.level >= caller
        if not is_passed_in and _IN_ALLOCATOR.match(tracer.called_by(caller)):
            return Cause("heap-corrupt", "the allocator followed a damaged link in the heap", FIND_WRITER)
    if access is None:
        access = Origin(UNKNOWN, address)
    if access.kind == CONSTANT and address is not None and address < NEAR_NULL:
        access = _proven_null(fault, tracer, address)
    pointer = access.root
    if address is not None and pointer.value and target.memory.region_at(pointer.value):
        return _beyond_object(fault, access, address)
    if pointer.value is None:
        index = _index(access)
        if index and address is not None and address >= NEAR_NULL and (index.value or 0) > 1 << 24:
            return _beyond_object(fault, access, address)
        pointer.value = 0 if address is not None and address < NEAR_NULL else address
    return _bad_pointer(target, pointer, "pointer")


def _access(fault: Fault, tracer: Tracer, point: Point) -> Tuple[Optional[Origin], Optional[int]]:
    """The faulting operand. For an address that cannot exist the kernel reports none, so it is computed."""
    target = fault.stack.target
    for operand in point.instruction.operands:
        address = x86.address_of(operand, point.registers, target.arch) if operand.kind == "memory" else None
        if address is None:
            continue
        if fault.address is None:
            is_culprit = not target.memory.region_at(address) or fault.code == SI_KERNEL
        else:
            is_culprit = 0 <= fault.address - address < _WIDEST_ACCESS
        if is_culprit:
            if point.instruction.is_a("movs", "stos", "cmps", "scas"):  # they advance their registers
                point = point._replace(
                    registers={n: v for n, v in point.registers.items() if n not in ("si", "di")}
                )
            return tracer.address(point, operand), address if fault.address is None else fault.address
    return None, fault.address


def _bad_argument(tracer: Tracer, call: Point, address: Optional[int]) -> Optional[Origin]:
    """Of what the daemon passed to the library, the value that leads to the fault address."""
    if address is None:
        return None
    memory = tracer.target.memory
    below = memory.region_at(address - _WIDEST_ACCESS)
    lowest = below.start if below and below.permissions != "---" else address - _WIDEST_ACCESS
    arguments = [tracer.argument(call, number) for number in range(_MOST_ARGUMENTS)]
    near = [
        argument
        for argument in arguments
        if argument.value is not None
        and lowest <= argument.value <= address + _WIDEST_ACCESS
        and (argument.root.kind in (LOAD, RESULT) or argument.names)
        and argument.root.size in (0, memory.arch.word)
        and all(name.type.kind == "pointer" for name in argument.names)
    ]
    best = min(near, key=lambda argument: abs(address - (argument.value or 0)), default=None)
    if best:
        best.root.is_certain = best.root.is_certain and len({each.value for each in near}) == len(near) == 1
    return best


def _proven_null(fault: Fault, tracer: Tracer, offset: int) -> Origin:
    """Where gcc can tell that a pointer is NULL, it reads the bare offset: a variable is found by its type."""
    origin = Origin(UNKNOWN, 0)
    origin.is_certain = False
    origin.names = [
        name
        for name, _, value in tracer.variables(fault.stack.physical_level(fault.level))
        if value == 0
        and name.type.kind == "pointer"
        and (not offset or any(field.offset == offset for field in name.type.target.fields))
    ]
    return origin


def _index(access: Origin) -> Optional[Origin]:
    while access.kind == SUM and access.base and access.index is None:
        access = access.base
    index = access.index if access.kind == SUM else None
    return index.base if index and index.kind == SCALED and not index.names else index


def _beyond_object(fault: Fault, access: Origin, address: int) -> Cause:
    """The pointer itself is good."""
    target, pointer = fault.stack.target, access.root
    freed = _freed(target, [pointer, *pointer.holders()], pointer, "was followed")
    region, index = target.memory.region_at(address), _index(access)
    if freed:
        return freed
    if region and region.permissions != "---" and region is target.memory.region_at(pointer.value or 0):
        if fault.code == SI_KERNEL:
            return Cause("wild-pointer", f"misaligned pointer: {{}} is {pointer.value:#x}", bad=pointer)
        return Cause("read-only-write", "a write to read-only memory, through {}", bad=pointer)
    array = Speller(target, fault.stack.own_level(fault.level)).spell(pointer)
    if index and index.value is not None and fault.stack.places[fault.level].role != RUNTIME:
        size = min([name.type.size for name in index.names if name.type.signed] or [target.arch.word])
        message = f"index out of range: {{}} is {signed(index.value, size):,}"
        message += f", as an index into `{array.text}`" if array else ""
        return Cause("index-out-of-range", message, bad=index, noun="the index")
    if region is target.memory.region_at(pointer.value or 0):
        return _bad_pointer(target, pointer, "pointer")
    return Cause("buffer-overrun", "an access through {} ran off the end of its memory", bad=pointer)


def _bad_pointer(target: Target, pointer: Origin, noun: str) -> Cause:
    value = pointer.value
    if value is None:
        return Cause("wild-pointer", "a bad memory access, at an address that the core does not give")
    # No digits for text: they would spell it.
    is_text = spells_text(value, target.arch.word)
    state = "is NULL" if not value else "holds text, not an address" if is_text else f"is {value:#x}"
    freed = _freed(target, pointer.holders(), pointer, state)
    if freed:
        return freed
    if not value:
        if pointer.kind == RESULT and exhaustion.ALLOCATES.search(pointer.word):
            return exhaustion.failed_allocation("{} is NULL", pointer)
        return Cause("null-pointer", f"NULL {noun}: {{}} is NULL", bad=pointer, noun=f"the {noun}")
    if _is_free_list_link(target, value):
        message = f"use after free: {{}} is {value:#x}, which looks like what glibc writes into a freed block"
        return Cause("use-after-free", message, _FIND_FREE, pointer, f"the {noun}")
    if is_text:
        state += ": a string likely overran it"
    elif not target.memory.region_at(value):
        state += ", where nothing is mapped"
    return Cause("wild-pointer", f"wild {noun}: {{}} {state}", FIND_WRITER, pointer, f"the {noun}")


def spells_text(value: int, word: int) -> bool:
    """A 32-bit value is printable by chance too often, so there it takes letters and digits."""
    return bool(re.match(rb"[ -~]{7}" if word == 8 else rb"\w{4}", value.to_bytes(8, "little")))


def _is_free_list_link(target: Target, value: int) -> bool:
    """From 2.32 a freed block starts with its link, XORed with its own page number."""
    if target.arch.word != 8 or value < 1 << 32 or target.memory.region_at(value):
        return False
    link = value
    for _ in range(4):
        link = value ^ link >> _LINK_SHIFT
    with contextlib.suppress(Incomplete):
        blocks = heap_of(target).blocks
        following = blocks.at(link)
        return bool(blocks.at(value << _LINK_SHIFT | 0xFF8)) or bool(following and following.state == FREE)
    return False


def _freed(target: Target, holders: List[Origin], bad: Origin, state: str) -> Optional[Cause]:
    # The outermost is the cause: what it points to is stale as a result.
    for holder in reversed(holders):
        staleness = _staleness(target, holder)
        if staleness:
            levels = sorted({name.level for each in (holder, *holder.holders()) for name in each.names})
            names = (Speller(target, level).spell(holder) for level in levels if level >= 0)
            name = next(filter(None, names), None)
            owner = f"`{name.text}`" if name else "a pointer"
            return Cause(
                "use-after-free",
                f"use after free: {owner} ({holder.value:#x}) {staleness}, so {{}} {state}",
                _FIND_FREE,
                bad,
                details={
                    "freed_expression": name.text if name else None,
                    "freed_address": hex(holder.value or 0),
                },
            )
    return None


def _staleness(target: Target, pointer: Origin) -> str:
    """Why the object behind a pointer is no longer there; "" if nothing shows that."""
    address = pointer.value or 0
    if target.modules.at(address) or not target.memory.region_at(address):
        return ""
    type_ = type_of(target, pointer)
    with contextlib.suppress(Incomplete):
        if type_ and insight_for(target).is_freed(target.record(type_.target, address)):
            return "points to freed memory"
    with contextlib.suppress(Incomplete):
        block = heap_of(target).blocks.at(address)
        if block and block.state == FREE:
            return "points to freed memory"
        if block and type_ and address + type_.target.size > block.address + block.size:
            return f"points to a block too small for a {type_.target.name}, likely freed and used again"
    return ""
