"""Running one command to a report, whichever way it was asked for."""

import contextlib
import gc
import os
import traceback
from typing import TYPE_CHECKING, Iterator, Optional

from gdbext.base import units
from gdbext.base.errors import UsageError
from gdbext.commands.declaration import Command, Options, is_for_monitoring
from gdbext.report import Report

if TYPE_CHECKING:
    from gdbext.control.interface import Control
    from gdbext.target.target import Target


def run_on_target(
    command: Command, options: Options, target: "Target", given_core: Optional[str] = None
) -> Report:
    """`given_core` is the user's own file, where the target is an unpacked copy of it."""
    from gdbext.daemons import registry
    from gdbext.linux import liveness
    from gdbext.views import absent_files
    from gdbext.views import liveness as liveness_view
    from gdbext.views import target as target_view

    report, run = Report(command.name), target.run()
    described = target.description
    target_view.show(described._replace(core=given_core or described.core), report)
    liveness.note_cut_short(target.snapshot.cut_short if target.snapshot and run else ())
    with guarded(report), _collector_paused():
        _note_what_is_missing(target, report)
        registry.recognise(target)  # which gives a stripped one its types
        target_view.show_types(target, report)
        command.run(target, options, report)
    absent_files.show(target, report)
    target_view.show_time(target, report)
    liveness_view.show(liveness.check(run), report)
    return _for_monitoring(report, target) if is_for_monitoring(options) else report


def _for_monitoring(report: Report, target: Optional["Target"]) -> Report:
    """Alerts are mailed and stored far from the host, so they are redacted as a ticket is."""
    from gdbext.triage.ticket import identity
    from gdbext.views.ticket import redaction

    if "redacted" in report.summary:
        return report
    people = redaction.local_users() + redaction.named_in(report.problems)
    people += identity.people(target) if target else []
    redactor = redaction.Redactor(target.memory if target else None, people, redaction.site_key())
    return redactor.without_tables(report)


def run_on_host(command: Command, options: Options) -> Report:
    report = Report(command.name)
    with guarded(report):
        command.run(options, report)
    return _for_monitoring(report, None) if is_for_monitoring(options) else report


def run_controlling(command: Command, options: Options, control: "Control") -> Report:
    from gdbext.linux import liveness
    from gdbext.views import liveness as liveness_view

    report = Report(command.name)
    with guarded(report):
        command.run(control, options, report)
    liveness_view.show(liveness.check(control.run), report, control.has_seen_it_go)
    return report


@contextlib.contextmanager
def guarded(report: Report) -> Iterator[None]:
    """Whatever fails, the user gets the rows so far and one message, and never a clean result."""
    try:
        with report.problems.attempt():
            yield
    except (UsageError, BrokenPipeError):
        raise
    except MemoryError:
        report.gap("out-of-memory", "gdbext ran out of memory", "Analyse a snapshot on a larger machine.")
    except Exception as error:
        if os.environ.get("GDBEXT_DEBUG"):
            raise
        place = traceback.extract_tb(error.__traceback__)[-1]
        report.gap(
            "internal-error",
            f"gdbext failed in {os.path.basename(place.filename)}:{place.lineno}: {error!r}",
            "Please report this. GDBEXT_DEBUG=1 shows the traceback.",
        )


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    # Commands build many rows and few cycles; collecting meanwhile costs a third of the time.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _note_what_is_missing(target: "Target", report: Report) -> None:
    if target.core and target.core.missing_bytes:
        report.gap(
            "core-truncated",
            f"the core is truncated: its last {units.size(target.core.missing_bytes)} are missing",
            target.core.advice_if_cut,
        )
