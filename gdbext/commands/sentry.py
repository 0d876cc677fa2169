"""`sentry` from its options."""

import contextlib
import os
import time
from typing import Optional

from gdbext.base import console, locations
from gdbext.base.errors import UsageError
from gdbext.commands import parsing
from gdbext.commands.declaration import Options
from gdbext.doctor.host import Host
from gdbext.linux import processes, procfs, whole_files
from gdbext.report import Report
from gdbext.sentry.incidents import Incidents
from gdbext.sentry.site_command import SiteCommand
from gdbext.sentry.store import Store
from gdbext.sentry.watch import Plan, Watch
from gdbext.views import sentry as view
from gdbext.views import target as target_view

_ONCE_SECONDS, _USUAL_SECONDS = 60.0, 600.0
_SHORTEST_TURN = 0.1


def run(options: Options, report: Report) -> None:
    if options.every < _SHORTEST_TURN:
        raise UsageError("--every must be 100 ms or more")
    if options.once and options.textfile:
        raise UsageError("--once keeps no --textfile", "Use `gdbext triage --format prometheus`.")
    console.ERR.redirect(console.ERR.descriptor)  # Python's own stream would fail again at the exit
    console.ERR.may_be_lost = True
    started, seconds = time.monotonic(), options.within or (_ONCE_SECONDS if options.once else _USUAL_SECONDS)
    command, textfile = SiteCommand(options.run), _Textfile(options.textfile)
    pid = _find(options)
    store = Store(options.dir, options.max_size, options.reserve)
    incidents = Incidents(store, parsing.request_for([], options), command, seconds)
    if pid:
        target_view.show(processes.describe(pid), report)
    if pid and options.once:
        incidents.look_into(processes.describe(pid), (), is_last_chance=True)
        command.collect(waits_until=started + seconds)
    else:
        watch = Watch(
            Plan(options.pid, options.every, options.max_captures, options.check_every), incidents, Host()
        )
        try:
            locations.find_gdb(options.gdb)
        except UsageError as error:
            console.tell(f"{error.message}, so cores will be kept but not explained")
        if pid:
            watch.attach(pid)

        def after_turn() -> None:
            command.collect()
            textfile.write(watch, options.pid)

        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            watch.keep_on(options.duration, after_turn)
        view.show_course(watch, report)
    view.show(incidents, report)


def _find(options: Options) -> Optional[int]:
    try:
        return processes.find(options.pid)
    except UsageError:
        if options.once or not options.wait or processes.names_one_process(options.pid):
            raise
    return None


class _Textfile:
    def __init__(self, path: Optional[str]) -> None:
        self._path, self._has_failed = path, False
        if path and not (path.endswith(".prom") and os.access(os.path.dirname(path) or ".", os.W_OK)):
            advice = "node_exporter reads the files named *.prom in its --collector.textfile.directory."
            raise UsageError(f"{path} is not a .prom file in a folder that you may write to", advice)
        if path and os.path.exists(path) and not procfs.text_of(path).startswith("# HELP gdbext_"):
            raise UsageError(f"{path} exists and is not gdbext's", "Give another name.")

    def write(self, watch: Watch, typed: str) -> None:
        """Others may read it, as node_exporter has a user of its own. It holds only numbers and codes."""
        if self._path:
            try:
                text = view.textfile(watch, watch.program or typed)
                whole_files.write(self._path, text, mode=0o644, is_durable=False)
                self._has_failed = False
            except OSError as error:
                if not self._has_failed:
                    console.tell(f"cannot write {self._path}: {error.strerror}")
                self._has_failed = True
