"""A core, and triage's report on it. Both are made in other processes, so that sentry itself stays small."""

import contextlib
import os
from typing import Optional

from gdbext.base.errors import GdbextError, UsageError
from gdbext.linux import processes, scratch
from gdbext.linux.pause import Terms
from gdbext.linux.processes import Description
from gdbext.linux.whole_files import Unfinished
from gdbext.render import json_record, text
from gdbext.render.style import Style
from gdbext.report import Report, Row
from gdbext.runner import nested
from gdbext.runner.request import Request
from gdbext.sentry.store import Store
from gdbext.snapshot import capture, pages
from gdbext.views import target as target_view

COMMAND = "_incident"  # triage, with its text in the summary
_PIECE = 1 << 20


class Evidence:
    """The core is gone at the end of its `with` block, unless the store has kept it."""

    def __init__(self, daemon: Description, store: Store, request: Request) -> None:
        self._daemon, self._store = daemon, store
        self._request = request._replace(arguments=[COMMAND], pid=None)
        self._cleanup = contextlib.ExitStack()
        self.core: Optional[Unfinished] = None
        self.why_no_core = ""
        self.pause_seconds = 0.0
        self.record: Row = {}
        self.text = ""
        self.failure: Optional[GdbextError] = None

    def __enter__(self) -> "Evidence":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _new_core(self, size: int, may_evict: bool) -> Optional[Unfinished]:
        self.why_no_core = self._store.why_no_room(size, may_evict)
        return None if self.why_no_core else self._cleanup.enter_context(Unfinished(self._store.folder))

    def take_snapshot(self, may_evict: bool) -> None:
        pid, terms = self._daemon.pid, Terms(self._request.max_pause, self._request.stop_all)
        try:
            processes.require_traceable(pid)
            core = self._new_core(pages.data_bytes(capture.plan(pid)), may_evict)
            if core:
                self.pause_seconds += terms.max_pause  # should it fail
                taken = capture.take(pid, core.file, capture.Settings("the core", terms))
                self.pause_seconds += taken.note.pause_seconds - terms.max_pause
                self.core = core
        except (UsageError, OSError) as error:
            self.failure = error if isinstance(error, UsageError) else UsageError(str(error))
            self.why_no_core = self.failure.message

    def triage_live(self) -> None:
        if self.core:
            path = scratch.path_of(self.core.file)
            self._triage(self._request._replace(arguments=[COMMAND, "--live"], core=path))
        elif not self.failure:
            self._triage(self._request._replace(pid=str(self._daemon.pid)))
            self.pause_seconds += self.record.get("target", {}).get("pause_seconds") or 0

    def triage_crash(self, path: str) -> None:
        """The core is copied, as the next crash may replace it."""
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as original:
                core = self._new_core(os.fstat(original.fileno()).st_blocks * 512, may_evict=False)
                if core:
                    writer = scratch.Writer(core.file.fileno())
                    for piece in iter(lambda: original.read(_PIECE), b""):
                        writer.write_sparse(memoryview(piece), original.tell() - len(piece))
                    core.file.truncate(original.tell())
                self.core = core
        except OSError as error:
            self.why_no_core = error.strerror or ""
        self.why_no_core += f"; it is still at {path}" * bool(self.why_no_core)
        self._triage(self._request._replace(core=scratch.path_of(self.core.file) if self.core else path))
        if self.record:
            self.record["target"].update(host=self._daemon.host, pid=self._daemon.pid, core=path)

    def _triage(self, request: Request) -> None:
        try:
            with nested.NestedRun(nested.this_python(), request) as run:
                record = run.whole_record()
        except GdbextError as error:
            self.failure = error
            return
        self.text, self.record = record["summary"].pop("text", ""), record
        record["target"]["core"] = None

    def own_report(self) -> Report:
        report = Report("sentry")
        target_view.show(self._daemon, report)
        return report

    def add(self, report: Report) -> None:
        """What sentry found itself comes first, or stands alone."""
        own, said = json_record.record(report), text.render(report, Style())
        self.text = "\n".join(filter(None, [said, self.text]))
        if not self.record:
            self.record = own
            return
        for key in ("findings", "unchecked"):
            self.record[key] = own[key] + self.record[key]
        if report.status == "findings":
            self.record["status"] = report.status
            summary = self.record["summary"]
            if summary.get("verdict") in ("clean", "incomplete"):
                summary.update(verdict="findings", headline=own["findings"][0]["message"])
