"""What is at the other end of a wait for a descriptor or a child."""

from typing import Optional, Sequence

from gdbext.linux.open_files import OpenFile, PipeEnd
from gdbext.linux.process_facts import Child, ProcessFacts
from gdbext.waits import calls
from gdbext.waits.calls import Wait


class Peers:
    def __init__(self, wait: Wait, facts: Optional[ProcessFacts]) -> None:
        self._wait = wait
        self._children = facts.children if facts else []
        self._files = facts.open_files if facts and wait.kind in (calls.READ, calls.CALL) else []
        self.file = next((file for file in self._files if file.descriptor == wait.number), None)
        self._pipe = self.file.inode if self.file and self.file.kind == "pipe" else None
        # The processes that could end a wait on a pipe.
        self.pipe_ends: Sequence[PipeEnd] = [
            end
            for end in (facts.pipe_ends if facts else [])
            if end.inode == self._pipe and end.writes == (wait.kind == calls.READ)
        ]

    def children(self) -> Sequence[Child]:
        """Those that the thread waits for, or whose pipe it uses."""
        if self._wait.kind == calls.CHILD:
            wanted = self._wait.number or 0
            return [each for each in self._children if wanted <= 0 or each.pid == wanted]
        pids = {end.pid for end in self.pipe_ends}
        return [each for each in self._children if each.pid in pids]

    def own_write_end(self) -> Optional[OpenFile]:
        """Of the pipe that the thread reads. While the daemon keeps it open, no end of file comes."""
        ends = (each for each in self._files if each.inode == self._pipe and each.flags & 3 == 1)
        return next(ends, None) if self._wait.kind == calls.READ else None
