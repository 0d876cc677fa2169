"""`leak-watch` from its options: the file, the daemon, and the page that is kept up to date."""

import contextlib
import os
from typing import Optional

from gdbext.base.errors import UsageError
from gdbext.commands import parsing
from gdbext.commands.declaration import Options
from gdbext.growth import census, history
from gdbext.growth.history import History
from gdbext.growth.watch import Plan, Watch
from gdbext.linux import liveness, processes
from gdbext.render import charts, html_page
from gdbext.report import Report
from gdbext.views import target as target_view
from gdbext.views.growth import watch as watch_report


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
        report.target.update(kind="process", pid=seen.latest.pid, program=seen.latest.program)
    _present(seen, None, options.html, report)


def _watch(options: Options, report: Report) -> None:
    pid = processes.find(options.pid)
    processes.require_traceable(pid)
    target_view.show(processes.describe(pid), report)
    run = liveness.of_process(pid)
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(history.opened(options.output, to_append=True)) if options.output else None
        seen = file.read() if file else History()
        if seen.latest and seen.latest.program != report.target["program"]:
            raise UsageError(
                f"{options.output} holds samples of {seen.latest.program}, not of {report.target['program']}",
                "Give another file.",
            )
        watch = Watch(
            pid,
            Plan(options.every, options.count, parsing.request_for([census.COMMAND], options)),
            seen,
            file,
        )
        if options.html:  # there is a page from the start
            _present(seen, watch, options.html, Report(report.command, report.target))

        def after_sample() -> None:
            so_far = Report(report.command, report.target)
            with contextlib.suppress(UsageError):  # a full disk is reported at the end, if it still is full
                _present(seen, watch, options.html, so_far)
            watch.announce(so_far)

        watch.run(after_sample)
    try:
        _present(seen, watch, options.html, report, run)
    except UsageError as error:
        report.gap("page-not-saved", error.message, error.advice)


def _present(
    seen: History,
    watch: Optional[Watch],
    page: Optional[str],
    report: Report,
    run: Optional[liveness.Run] = None,
) -> None:
    drawn = watch_report.describe(seen, report)
    if watch:
        watch.report_course(report)
    liveness.report_on(run, report)
    if page:
        title = f"Growth of {report.target.get('program') or 'a daemon'}"
        html_page.save(page, html_page.render(report, title, [charts.render(drawn)]))
