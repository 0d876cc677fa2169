"""The SEG's files by path, asked about without hanging on a dead file server as the SEG may have."""

import os
import re
import threading
from typing import Callable, List, Optional, TypeVar, Union

from gdbext.base.errors import Incomplete
from gdbext.linux.process_facts import ProcessFacts

T = TypeVar("T")

_PATIENCE_SECONDS = 5.0


class NoFileInformation(Incomplete):
    code = "no-file-information"


class Disk:
    """Files are seen as they are now, which may be long after a snapshot."""

    def __init__(self, facts: ProcessFacts) -> None:
        self.facts = facts
        self.is_running = facts.is_running()

    def _local(self, path: str) -> str:
        if self.is_running:
            return f"/proc/{self.facts.pid}/{'root' if path.startswith('/') else 'cwd/'}{path}"
        if self.facts.host != os.uname().nodename or not path.startswith("/"):
            raise NoFileInformation(
                f"{path} is on {self.facts.host}, so whether it was replaced or truncated is unknown",
                "Run seg-check on that host.",
            )
        return path

    def status(self, path: str) -> Union[os.stat_result, OSError]:
        return _ask(os.stat, self._local(path))

    def is_older(self, status: os.stat_result) -> bool:
        """Whether the file has not changed since the stop."""
        return status.st_ctime <= self.facts.taken_at

    def later_log(self, path: str) -> Optional[str]:
        folder, name = os.path.split(path)
        names: Union[List[str], OSError] = _ask(os.listdir, self._local(folder))
        if isinstance(names, OSError):
            return None
        return min((other for other in names if re.fullmatch(r"\d{8}", other) and other > name), default=None)


def _ask(question: Callable[[str], T], path: str) -> Union[T, OSError]:
    answers: List[Union[T, OSError]] = []

    def ask() -> None:
        try:
            answers.append(question(path))
        except OSError as error:
            answers.append(error)

    worker = threading.Thread(target=ask, daemon=True)
    worker.start()
    worker.join(_PATIENCE_SECONDS)
    if not answers:
        raise NoFileInformation(
            f"the file system of {path} does not answer", "Check its mount and its server."
        )
    return answers[0]
