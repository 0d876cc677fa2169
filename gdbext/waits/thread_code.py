"""What a thread's code says about its wait: what it did before, and what it will do after."""

import re
from typing import Dict, Iterator, Optional, Pattern, Set, Tuple

from gdbext.arch.instructions import Kind
from gdbext.dataflow.backward_slice import Point, Tracer
from gdbext.dataflow.control_flow import ENTRY, Function
from gdbext.elf.function_bounds import function_bounds
from gdbext.stacks.frames import RUNTIME, Stack

_MOST_FRAMES = 40
_NEAR_FRAMES = 3
_MOST_CALLS_IN_RETRY = 5
_HUGE_BYTES = 24_000
_MOST_CALLEES = 40
_TRIES = re.compile(r"pthread_(mutex|rwlock)_(try|timed|clock)(rd|wr)?lock$|mtx_(try|timed)lock$")
_LOCKS = re.compile(r"pthread_(mutex|rwlock)_\w*lock$|(?<![a-z])(un)?lock(?![a-z])")
_SENDS = re.compile(r"(?<![a-z])(f?writev?|send(to|msg)?|fflush|dprintf)(?![a-z])")
_WAKES = re.compile(r"pthread_cond_(signal|broadcast)$|sem_post$|condition_variable::notify")
_SEMAPHORE = re.compile(r"sem_((timed|clock)?wait|post)$")
_ENDS_MAIN_LOOP = re.compile(r"(pause|sigsuspend|sigwait|sigwaitinfo|accept4?|epoll_wait|pthread_cancel)$")
_HARMLESS = re.compile(r"_*(pause|u?sleep|(clock_)?nanosleep|poll|puts|f?printf(_chk)?|fflush|time)$")
_NAPS = re.compile(r"_*(u?sleep|(clock_)?nanosleep)$")
_WAITS = re.compile(r"wait|clock_gettime|gettimeofday|errno|^time$")


def has_nap(functions: Set[str]) -> bool:
    return any(map(_NAPS.match, functions))


class ThreadCode:
    def __init__(self, stack: Stack) -> None:
        self._tracer = tracer = Tracer(stack)
        levels = (n for n, frame in enumerate(stack.frames[:_MOST_FRAMES]) if not frame.inlined)
        self._levels = [level for level in levels if stack.places[level].role != RUNTIME]
        self._code = tracer.code

    def points(self, most: int = _MOST_FRAMES) -> Iterator[Point]:
        """Where its frames outside the C library stand, innermost first."""
        return filter(None, map(self._tracer.point, self._levels[:most]))

    def _plain_points(self, most: int = _MOST_FRAMES) -> Iterator[Point]:
        """Up to the first huge function: the code of an interpreter says nothing of the program that it runs."""
        target, frames = self._tracer.target, self._tracer.stack.frames
        for level in self._levels[:most]:
            start, end = function_bounds(target.memory, target.modules, frames[level].pc - 1) or (0, 0)
            if end - start > _HUGE_BYTES:
                return
            yield from filter(None, [self._tracer.point(level)])

    def _calls(self, function: Function, pattern: Optional[Pattern[str]] = None) -> Dict[int, str]:
        calls = self._code.calls_in(function)
        return {at: name for at, (_, name) in calls.items() if pattern is None or pattern.search(name)}

    def _callee(self, function: Function, at: int) -> Optional[Function]:
        """If it is small, and in the same file."""
        address, modules = self._code.calls_in(function)[at][0], self._tracer.target.modules
        start, end = function_bounds(self._tracer.target.memory, modules, address) or (0, 0)
        is_near = modules.at(address) is modules.at(function.start) and end - start < _HUGE_BYTES // 6
        return self._code.function_at(address) if is_near else None

    def _first_argument(self, point: Point, at: int) -> Optional[int]:
        """Of another call in the frame. A register that nothing between the two changes still has its value."""
        function = point.function
        ways = [reach for reach in function.search_back(point.at, at.__eq__) if reach.at == at]
        ways = ways or [reach for reach in function.search_back(at, point.at.__eq__) if reach.at == point.at]
        lost = function.changed_after(ways[0]) | function.clobbered_by(at) if ways else set(point.registers)
        known = {name: value for name, value in point.registers.items() if name not in lost}
        return self._tracer.argument(point._replace(at=at, registers=known), 0).value

    def _objects(self, point: Point, at: int, pattern: Pattern[str]) -> Iterator[Tuple[str, Optional[int]]]:
        """The functions of `pattern` that this call is, or makes, each with the object that it passes."""
        name = self._calls(point.function)[at]
        if pattern.search(name):
            yield name, self._first_argument(point, at)
            return
        callee = self._callee(point.function, at)
        for inner, name in self._calls(callee, pattern).items() if callee else ():
            assert callee
            yield name, self._tracer.passed_on(callee, inner, self._first_argument(point, at))

    def tried_lock(self) -> Optional[Tuple[str, Optional[int]]]:
        """The call and the lock, if the thread stands in a short loop that tries one."""
        for point in self._plain_points(_NEAR_FRAMES):
            function, calls = point.function, self._calls(point.function)
            for at in sorted(function.loop_through(point.at).intersection(calls))[:_MOST_CALLEES]:
                tried = next(self._objects(point, at, _TRIES), None)
                if (
                    tried
                    and len(calls.keys() & {*function.way(at, point.at), *function.way(point.at, at)})
                    <= _MOST_CALLS_IN_RETRY
                ):
                    return tried
        return None

    def calls_in_loop(self) -> Set[str]:
        """What the loops around it call, at first or second hand."""
        names: Set[str] = set()
        for point in self._plain_points(_NEAR_FRAMES):
            calls = self._calls(point.function)
            pending = [(point.function, at, 0) for at in point.function.loop_through(point.at) if at in calls]
            for count, (function, at, depth) in enumerate(pending):
                names.add(self._code.calls_in(function)[at][1])
                callee = self._callee(function, at) if depth < 2 and count < _MOST_CALLEES else None
                pending += [(callee, inner, depth + 1) for inner in self._calls(callee)] if callee else []
        return names

    def has_just_sent(self) -> bool:
        """On every way to its wait, so that it waits for an answer rather than for work."""
        for point in self._plain_points(_NEAR_FRAMES):
            sends, locks = self._calls(point.function, _SENDS), self._calls(point.function, _LOCKS)
            last = {reach.at for reach in point.function.search_back(point.at, {*sends, *locks}.__contains__)}
            if last != {ENTRY}:
                return bool(last) and last <= sends.keys()
        return False

    def is_next_in_line_after(self, holder: "ThreadCode") -> bool:
        """Once it has the lock, it will go on to where the holder is."""
        theirs = {point.function.start: point.at for point in holder._plain_points()}
        for point in self._plain_points(_NEAR_FRAMES):
            goal = theirs.get(point.function.start, point.at)
            if goal != point.at:
                stops = {point.at, *self._calls(point.function, re.compile("unlock"))}
                return any(
                    reach.at == point.at for reach in point.function.search_back(goal, stops.__contains__)
                )
        return False

    def wakes_next(self) -> Set[Optional[int]]:
        """The conditions and semaphores that it signals after its wait; None for one that a callee picks."""
        found: Set[Optional[int]] = set()
        for point in self._plain_points(_NEAR_FRAMES + 1):
            calls = self._calls(point.function)
            for at in sorted(point.function.reachable(point.at).intersection(calls))[:_MOST_CALLEES]:
                objects = (address for _, address in self._objects(point, at, _WAKES))
                found.update(address for address in objects if address or not _WAKES.search(calls[at]))
        return found

    def semaphores_taken(self) -> Set[int]:
        """On every way to its wait, and not yet posted."""
        taken = set()
        for point in self._plain_points():
            calls = self._calls(point.function, _SEMAPHORE)
            objects = {at: self._first_argument(point, at) for at in calls}
            for address in filter(None, set(objects.values())):
                uses = {at for at in calls if objects[at] == address}
                last = [reach.at for reach in point.function.search_back(point.at, uses.__contains__)]
                if last and all("wait" in calls.get(at, "") for at in last):
                    taken.add(address)
        return taken

    def has_left_main_loop(self) -> bool:
        """It waited for a signal or for clients, or cancelled a thread, at a place that it will not come back to."""
        for point in self._plain_points(_NEAR_FRAMES):
            function, ahead = point.function, point.function.reachable(point.at)
            for at, name in self._calls(function, _ENDS_MAIN_LOOP).items():
                is_loop_or_final = function.loop_through(at) or not name.startswith(("accept", "epoll"))
                if at not in ahead and is_loop_or_final and point.at in function.reachable(at):
                    return True
        return False

    def only_sleeps(self) -> bool:
        """For ever: nothing ahead of it returns, or could wake another thread."""
        for point in self._plain_points(1):
            function, calls = point.function, self._calls(point.function)
            ahead = function.reachable(point.at)
            leaves = any(not function.successors[at] for at in ahead)
            return (
                bool(ahead) and not leaves and all(_HARMLESS.match(calls[at]) for at in ahead & calls.keys())
            )
        return False

    def waits_for_work(self) -> bool:
        """It is at the top of a loop that serves, and not inside a task that such a loop runs."""
        for depth, point in enumerate(self.points()):
            function, calls = point.function, self._calls(point.function)
            loop = function.loop_through(point.at)
            others = [at for at in loop & calls.keys() if at != point.at and not _WAITS.search(calls[at])]
            if loop and (others or loop == function.reachable(point.at)):
                return not (depth and point.instruction.is_a(Kind.CALL) and not point.instruction.destination)
        return False

    def wraps_lock(self, address: int) -> bool:
        """Some frame calls a function that takes this mutex, and leaves it to its caller to drop."""
        for point in self._plain_points():
            for at in list(self._calls(point.function))[:_MOST_CALLEES]:
                callee = self._callee(point.function, at)
                calls = self._calls(callee, _LOCKS) if callee else {}
                is_wrapper = callee and not any("unlock" in name for name in calls.values())
                if callee and is_wrapper and any(self._tracer.passed_on(callee, n) == address for n in calls):
                    return True
        return False
