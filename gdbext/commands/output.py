"""A report in the format that was asked for, and the exit code that goes with it."""

import contextlib
import os
import time
from typing import Callable, Iterator, Optional, Sequence

from gdbext.base import console
from gdbext.base.errors import UsageError
from gdbext.commands.declaration import NAGIOS, PROMETHEUS, Options
from gdbext.render import json_record, nagios, prometheus, text
from gdbext.render.style import Style
from gdbext.report import EXIT_USAGE, Report

_EXIT_INTERRUPTED, _EXIT_CLOSED_PIPE = 130, 141
_PIECE = 1 << 20


def render(report: Report, options: Options, descriptor: int, is_piped: bool = False) -> Iterator[str]:
    """For the file or terminal open on `descriptor`. Only a long result has several pieces."""
    if options.format == NAGIOS:
        yield nagios.render(report)
    elif options.format == PROMETHEUS:
        found = prometheus.of_record(json_record.record(report), time.time())
        yield prometheus.render(found, report.command, report.target.get("program") or "")
    elif not options.json:
        rows = 0 if options.all else options.limit
        style = Style(rows=rows) if is_piped else Style.for_output(descriptor, rows)
        # grep would drop the line that says that rows are left out.
        is_whole = (is_piped or not os.isatty(descriptor)) and not report.stays_short
        if report.bare_table:
            yield text.bare_rows(report, style)
            console.ERR.write(text.findings(report, Style(rows=rows)))
        else:
            yield text.render(report, style._replace(is_whole=is_whole))
    else:
        pending = ""
        for piece in json_record.pieces(report):
            if len(pending) > _PIECE:
                yield pending
                pending = ""
            pending += piece
        yield pending


def show(report: Report, options: Options, is_piped: bool = False) -> None:
    for piece in render(report, options, console.OUT.descriptor, is_piped):
        console.OUT.write(piece)


def exit_code(report: Report, options: Options) -> int:
    return nagios.exit_code(report) if options.format == NAGIOS else report.exit_code


def to_exit_code(
    work: Callable[[], int], arguments: Sequence[str], on_error: Optional[Callable[[UsageError], None]] = None
) -> int:
    """The code that `work` returns, or the one for what ended it with no report."""
    try:
        return work()
    except UsageError as error:
        is_nagios = _asks_for_nagios(arguments)
        with contextlib.suppress(OSError):
            if on_error:
                on_error(error)
            elif is_nagios:
                console.OUT.write(nagios.refusal(str(error)))
            else:
                console.tell(str(error))
        return nagios.UNKNOWN if is_nagios else EXIT_USAGE
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        return _EXIT_CLOSED_PIPE


def _asks_for_nagios(arguments: Sequence[str]) -> bool:
    """It must be known even when the line does not parse."""
    words = [word.lower() for word in arguments]
    return f"--format={NAGIOS}" in words or ("--format", NAGIOS) in zip(words, words[1:])
