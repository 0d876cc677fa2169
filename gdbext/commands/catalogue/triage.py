"""Why a daemon crashed or is stuck, and the report for a ticket."""

from typing import TYPE_CHECKING

from gdbext.base import console
from gdbext.base.problems import ERROR
from gdbext.commands.declaration import Options, argument, command, is_for_monitoring, seconds
from gdbext.report import FindingsHere, Report

if TYPE_CHECKING:
    from gdbext.target.target import Target

WATCH_SECONDS = 5.0
_WATCH = (
    argument(
        "--watch",
        type=seconds,
        default=WATCH_SECONDS,
        metavar="TIME",
        help="how long a live thread may go without progress before it counts as stuck (default: 5s)",
    ),
    argument(
        "--no-watch", action="store_true", help="judge from one look; an attached process stays stopped"
    ),
)


@command(
    "triage",
    "Triage",
    "triage --html report.html",
    (
        argument(
            "--html",
            metavar="FILE",
            completes="file",
            help="also write the report as one self-contained page",
        ),
        argument("--no-redact", action="store_true", help="show user, account and job names as they are"),
        *_WATCH,
    ),
)
def triage(target: "Target", options: Options, report: Report) -> None:
    """Run all that applies, and give one report for a ticket, verdict first.

    It covers the version and build ids, the crash or the hang, the daemon's own checks and the heap. It is
    safe to post: it holds no job scripts, environments or heap strings, and user names become pseudonyms.
    """
    from gdbext.commands.ticket import Ticket
    from gdbext.render import html_page

    if options.html:
        html_page.require_writable(options.html)
    Ticket(target, _watch_seconds(options), not options.no_redact).fill(report)
    if options.html:
        html_page.save(options.html, html_page.render(report, f"Triage of {target.program or 'a process'}"))
        console.tell(f"wrote {options.html}")


@command("crash-explain", "Triage", "crash-explain", example_target="-c core.4242")
def crash_explain(target: "Target", options: Options, report: Report) -> None:
    """Say why it crashed: the bad pointer, where that came from, and the job.

    Works on a core, or on a process that gdb has stopped at the fault.
    """
    from gdbext.triage.crash import analysis, fault
    from gdbext.views import crash as view

    found = fault.find(target)
    if found:
        view.show(analysis.explain(found, report.problems, is_for_monitoring(options)), report)
    else:
        view.show_no_crash(report)


@command("hang-explain", "Triage", "hang-explain --watch 10s", _WATCH)
def hang_explain(target: "Target", options: Options, report: Report) -> None:
    """Say why it is stuck: deadlocks, lost locks, loops, and who waits for whom.

    A live process is watched until every thread has made progress, to tell busy from stuck. If gdb has
    attached to it, gdb detaches for that time and attaches again.
    """
    from gdbext.triage.crash import diagnosis, fault
    from gdbext.triage.hang import analysis
    from gdbext.views.hang import threads

    found = fault.find(target)
    if found and not diagnosis.is_from_outside(found):
        message = f"thread {found.stack.tid} got {found.signal_name}, so this is a crash rather than a hang"
        report.find("crashed", ERROR, message, "`crash-explain` says why.", tid=found.stack.tid)
        report.blocks.append(FindingsHere())
        threads.show_stacks(analysis.threads_of(target), report)
    else:
        threads.show(analysis.explain(target, report.problems, _watch_seconds(options)), report)


def _watch_seconds(options: Options) -> float:
    return 0 if options.no_watch else float(options.watch)
