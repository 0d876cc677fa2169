"""Running one command on the nodes, through ClusterShell."""

import contextlib
import json
import os
import re
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence

from gdbext.base import console, units
from gdbext.base.errors import UsageError
from gdbext.fleet import outcomes, script
from gdbext.fleet.outcomes import FAILED, INTERRUPTED, SLOW, UNREACHABLE, Outcome
from gdbext.render import records

_SSH_FAILED = 255
_MOST_NODES = 200_000
_OF_CLUSH = ("ssh_user", "ssh_path", "ssh_options", "rsh_path", "rsh_options")
_HOST = re.compile(r"\w[\w.:@-]*")


class Way(NamedTuple):
    """How the nodes are reached. The fields are named as the options are."""

    timeout: float
    fanout: Optional[int]
    user: Optional[str]
    options: Optional[str]
    worker: Optional[str]
    topology: Optional[str]
    sudo: bool
    send: bool


@contextlib.contextmanager
def _clustershell() -> Iterator[None]:
    """Its errors have no common base."""
    try:
        yield
    except ImportError as error:
        if error.name != "ClusterShell":
            raise UsageError(f"ClusterShell: {error}") from None
        advice = 'Install the clustershell package, or `pip install ".[fleet]"`. --read works without it.'
        raise UsageError("fleet needs ClusterShell", advice) from None
    except Exception as error:
        if not type(error).__module__.startswith(("ClusterShell", "configparser")):
            raise
        raise UsageError(f"ClusterShell: {type(error).__name__}: {error}") from None


def nodes_of(wanted: Sequence[str], excluded: Sequence[str]) -> List[str]:
    with _clustershell():
        from ClusterShell.NodeSet import NodeSet

        nodes = NodeSet.fromlist(wanted) - NodeSet.fromlist(excluded)
        if not 0 < len(nodes) <= _MOST_NODES:
            raise UsageError(f"{','.join(wanted)} names {len(nodes):,} nodes", f"Give 1 to {_MOST_NODES:,}.")
        names = list(map(str, nodes))
    for name in (name for name in names if not _HOST.fullmatch(name)):
        raise UsageError(f"`{name}` is not the name of a node")
    return names


class Gathering:
    def __init__(self, nodes: List[str], way: Way, on_record: Callable[[str, bytes], None]) -> None:
        self._nodes, self._way, self._on_record = nodes, way, on_record
        self._outcomes: Dict[str, Outcome] = {}
        self._said: Dict[str, str] = {}
        self._lacking: List[str] = []
        self.sent_to = 0

    def run(self, arguments: Sequence[str]) -> Dict[str, Outcome]:
        rest = UNREACHABLE, "no answer came, as when its gateway is down"
        with _clustershell():
            task = self._task()
            try:
                if not self._way.send:
                    self._round(task, self._nodes, arguments, None)
                lacking = self._nodes if self._way.send else self._lacking
                self.sent_to = len(lacking)
                if lacking:
                    self._round(task, lacking, arguments, script.archive())
            except (KeyboardInterrupt, SystemExit):
                rest = INTERRUPTED, ""
                known, self._outcomes = self._outcomes, {}
                task.abort()
                self._outcomes = known
            finally:
                console.progress(None)
        return {
            node: self._outcomes.get(node) or outcomes.without_report(rest[0], node, rest[1])
            for node in self._nodes
        }

    def _task(self) -> Any:
        from ClusterShell.CLI.Config import ClushConfig
        from ClusterShell.Defaults import _load_workerclass
        from ClusterShell.Task import task_self

        task, way = task_self(), self._way
        config = ClushConfig(_ClushOptions(fanout=way.fanout, user=way.user, options=way.options, option=[]))
        for key in ("fanout", "connect_timeout", *_OF_CLUSH):
            if getattr(config, key, None):
                task.set_info(key, getattr(config, key))
        task.set_default("stdout_msgtree", False)
        task.set_default("stderr_msgtree", False)
        if way.worker:
            task.set_default("distant_worker", _load_workerclass(way.worker))
        if way.topology:
            if not os.path.isfile(way.topology):
                raise UsageError(f"there is no {way.topology}")
            task.load_topology(way.topology)
        return task

    def _round(self, task: Any, nodes: List[str], arguments: Sequence[str], archive: Optional[bytes]) -> None:
        from ClusterShell.Event import EventHandler

        gathering = self

        class Handler(EventHandler):  # type: ignore[misc]
            def ev_read(self, worker: Any, node: Any, sname: str, msg: bytes) -> None:
                gathering._heard(str(node), msg)

            def ev_hup(self, worker: Any, node: Any, rc: Optional[int]) -> None:
                gathering._ended(str(node), rc)

        line = script.for_node(arguments, archive, self._way.sudo)
        if self._way.worker == "exec":  # it takes % for its own, and %h for the node
            line = re.sub("%(?!h)", "%%", line).replace("%h", "%{h}")
        worker = task.shell(
            line, nodes=",".join(nodes), handler=Handler(), timeout=self._way.timeout, stderr=True
        )
        if archive:
            worker.write(archive)
        self._show_progress()
        task.resume()
        for node in map(str, task.iter_keys_timeout()):
            said = f"no report came in {units.duration(self._way.timeout)}"
            self._outcomes.setdefault(node, outcomes.without_report(SLOW, node, said))

    def _heard(self, node: str, line: bytes) -> None:
        with contextlib.suppress(ValueError, RecursionError):
            record = json.loads(line)
            if records.is_record(record):
                self._outcomes[node] = outcomes.of_record(record)
                self._on_record(node, line)
                return
        if line.strip():
            self._said[node] = line[:1000].decode("utf-8", "backslashreplace").strip()

    def _ended(self, node: str, status: Optional[int]) -> None:
        said = self._said.pop(node, "")
        if said == script.ABSENT:
            self._lacking.append(node)
        elif node not in self._outcomes:
            verdict = UNREACHABLE if status == _SSH_FAILED else FAILED
            said = said[len("gdbext: ") :] if said.startswith("gdbext: ") else said
            self._outcomes[node] = outcomes.without_report(
                verdict, node, said or f"it ended with status {status}"
            )
        self._show_progress()

    def _show_progress(self) -> None:
        sending = f"; sending gdbext to {self.sent_to:,}" * bool(self.sent_to)
        console.progress(f"{len(self._outcomes):,} of {units.plural(len(self._nodes), 'node')} done{sending}")


class _ClushOptions:
    """What clush's own command line would give, so that clush.conf is read as clush reads it."""

    def __init__(self, **given: object) -> None:
        vars(self).update(given)

    def __getattr__(self, name: str) -> None:
        return None
