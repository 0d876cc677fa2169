"""`leak-watch` from its options: the file, the daemon, and the page that is kept up to date."""

import contextlib
import os
from typing import List, Optional

from gdbext.base.errors import UsageError
from gdbext.commands import parsing
from gdbext.commands.declaration import Options
from gdbext.growth import assessment, census, history
from gdbext.growth.census import Census
from gdbext.growth.history import History
from gdbext.growth.watch import Plan, Watch, tell
from gdbext.linux import liveness, processes
from gdbext.render import charts, html_page
from gdbext.report import Chart, Report
from gdbext.views import liveness as liveness_view
from gdbext.views import target as target_view
from gdbext.views.growth import watch as watch_view


def run(options: Options, report: Report) -> None:
    if bool(options.pid) == bool(options.read) or (options.read and options.output):
        raise UsageError(
            "leak-watch needs either -p PID, with -o FILE to keep the samples, or --read FILE",
            "See `gdbext leak-watch --help`.",
        )
    stored = options.read or options.output
    if options.html and stored and os.path.realpath(options.html) == os.path.realpath(stored):
        raise UsageError(f"the page would overwrite the samples in {stored}", "Give --html another file.")
    if options.html:
        html_page.require_writable(options.html)
    if options.read:
        _read(options, report)
    else:
        _watch(options, report)


def _read(options: Options, report: Report) -> None:
    with history.opened(options.read, to_append=False) as file:
        seen = file.read()
    if seen.latest:
        watch_view.show_target(seen.latest, report)
    _save_page(describe(seen, report), options.html, report)


def _watch(options: Options, report: Report) -> None:
    pid = processes.find(options.pid)
    processes.require_traceable(pid)
    daemon, run = processes.describe(pid), liveness.of_process(pid)
    target_view.show(daemon, report)
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(history.opened(options.output, to_append=True)) if options.output else None
        seen = file.read() if file else History()
        if file:
            file.require_plain()
        if seen.latest and seen.latest.program != daemon.program:
            raise UsageError(
                f"{options.output} holds samples of {seen.latest.program}, not of {daemon.program}",
                "Give another file.",
            )
        plan = Plan(options.every, options.count, parsing.request_for([census.COMMAND], options))
        watch, announcer = Watch(pid, plan, seen, file), watch_view.Announcer()

        def present(into: Report, run: Optional[liveness.Run] = None) -> None:
            drawn = describe(seen, into)
            watch_view.show_course(watch.course(into.problems), into)
            liveness_view.show(liveness.check(run), into)
            _save_page(drawn, options.html, into)

        def after_sample(latest: Census, previous: Optional[Census]) -> None:
            tell(watch_view.progress_line(latest, previous))
            so_far = Report(report.command, report.target)
            with contextlib.suppress(UsageError):  # a full disk is reported at the end, if it still is full
                present(so_far)
            for line in announcer.new_lines(so_far.problems.findings):
                tell(line)

        if options.html:  # there is a page from the start
            present(Report(report.command, report.target))
        watch.run(after_sample)
    try:
        present(report, run)
    except UsageError as error:
        report.gap("page-not-saved", error.message, error.advice)


def describe(seen: History, report: Report) -> List[Chart]:
    """Fills the report, and returns what a page adds to it."""
    assessed = assessment.assess(seen, report.problems)
    watch_view.show(assessed, report)
    return watch_view.charts(assessed.growth) if assessed.growth else []


def _save_page(drawn: List[Chart], path: Optional[str], report: Report) -> None:
    if path:
        html_page.save(path, html_page.render(report, watch_view.title(report), [charts.render(drawn)]))
