"""Being there when it happens, and on every node."""

import argparse
import pkgutil
from typing import TYPE_CHECKING

from gdbext.commands.catalogue.set_up import print_lines
from gdbext.commands.declaration import (
    Needs,
    Options,
    argument,
    byte_count,
    command,
    declared,
    positive_integer,
    seconds,
)
from gdbext.commands.parsing import MAX_PAUSE, PID, STOP_ALL, SYMBOLS
from gdbext.report import Report

if TYPE_CHECKING:
    from gdbext.target.target import Target

_FAMILY = "Unattended"
_TEMPLATES = {"unit": "gdbext-sentry@.service", "stop": "capture-on-stop.conf", "alerts": "alerts.yml"}


@command(
    "sentry",
    _FAMILY,
    "sentry -p slurmctld --dir /var/lib/gdbext/slurmctld",
    [
        argument(*PID.flags, required=True, **PID.settings),
        argument("--dir", metavar="DIR", completes="file", required=True, help="where incidents are kept"),
        argument(
            "--every", type=seconds, default=5.0, metavar="TIME", help="between two looks (default: 5s)"
        ),
        argument(
            "--run", metavar="COMMAND", help="run it on each incident, with the JSON report's path; no shell"
        ),
        argument(
            "--textfile", metavar="FILE", completes="file", help="keep metrics there, for node_exporter"
        ),
        argument(
            "--max-size", type=byte_count, default=20 * 10**9, metavar="SIZE", help="of DIR (default: 20GB)"
        ),
        argument(
            "--reserve",
            type=byte_count,
            default=0,
            metavar="SIZE",
            help="of disk to leave free, if more than a tenth of it or 1GB",
        ),
        argument(
            "--max-captures",
            type=positive_integer,
            default=6,
            metavar="N",
            help="in an hour, after the first three (default: 6)",
        ),
        argument(
            "--check-every", type=seconds, metavar="TIME", help="also run triage this often, unsuspected"
        ),
        argument(
            "--once", action="store_true", help="capture now, and end; for ExecStop= or a restart script"
        ),
        argument(
            "--within",
            type=seconds,
            metavar="TIME",
            help="limit for a capture (default: 10m; 60s with --once)",
        ),
        argument("--for", dest="duration", type=seconds, metavar="TIME", help="end after this long"),
        argument("--wait", action="store_true", help="if the daemon does not run yet, wait for it"),
        MAX_PAUSE,
        STOP_ALL,
        *SYMBOLS,
    ],
    Needs.HOST,
)
def sentry(options: Options, report: Report) -> None:
    """Stay beside a daemon, and keep a core and a report when it goes wrong.

    It looks through /proc alone. When a backlog, a blocked or spinning thread, growth or a near limit
    lasts, it takes a snapshot and runs triage. It explains crashes, and follows the daemon through restarts.
    """
    from gdbext.commands import sentry

    sentry.run(options, report)


@command("_incident", _FAMILY, "_incident", [argument("--live", action="store_true", help="just taken")])
def incident(target: "Target", options: Options, report: Report) -> None:
    """Run triage for sentry, which needs both its record and its text."""
    from gdbext.commands.catalogue.triage import WATCH_SECONDS
    from gdbext.commands.ticket import Ticket
    from gdbext.render import text
    from gdbext.render.style import Style

    if options.live:
        target.take_as_fresh()
        report.target["kind"] = "process"
    report.command = "triage"
    Ticket(target, WATCH_SECONDS, redacts=True).fill(report)
    report.summary["text"] = text.render(report, Style())


@command(
    "fleet",
    _FAMILY,
    "fleet -w 'node[001-900]' triage -p slurmd",
    [
        argument(
            "-w", dest="nodes", action="append", metavar="NODES", help="a node set or @group, as for clush"
        ),
        argument("-x", dest="excluded", action="append", metavar="NODES", help="leave these out"),
        argument(
            "--read", action="append", metavar="DIR", completes="file", help="fold saved JSON reports instead"
        ),
        argument("--save", metavar="DIR", completes="file", help="keep each node's JSON report there"),
        argument(
            "--html", metavar="FILE", completes="file", help="also write a page with a map of the nodes"
        ),
        argument(
            "--timeout", type=seconds, default=120.0, metavar="TIME", help="for each node (default: 2m)"
        ),
        argument(
            "-f", "--fanout", type=positive_integer, metavar="N", help="nodes at once (default: clush.conf's)"
        ),
        argument("-l", "--user", metavar="USER", help="log in as this user"),
        argument("-o", "--options", metavar="OPTIONS", help="for ssh, as in --options='-p 2222'"),
        argument(
            "-R", "--worker", metavar="NAME", suggests=("ssh", "exec", "rsh"), help="ClusterShell's worker"
        ),
        argument("--topology", metavar="FILE", completes="file", help="gateways (default: topology.conf)"),
        argument("--sudo", action="store_true", help="run it there through sudo -n"),
        argument("--send", action="store_true", help="send this gdbext even to nodes that have one"),
        argument(
            "line", nargs=argparse.REMAINDER, metavar="COMMAND", help="a reading command, with its options"
        ),
    ],
    Needs.HOST,
    can_monitor=True,
)
def fleet(options: Options, report: Report) -> None:
    """Run a reading command on many nodes, and fold the results by cause.

    It runs on ClusterShell, and sends gdbext to the nodes that lack it. The worst comes first. A node that is
    unreachable, slow or failed never counts as clean. Ctrl-C prints what has come in.
    """
    from gdbext.commands import fleet

    fleet.run(options, {each.name: each for each in declared()}, report)


@command(
    "template",
    "Set-up",
    "template unit > /etc/systemd/system/gdbext-sentry@.service",
    [
        argument(
            "name",
            choices=tuple(_TEMPLATES),
            help="sentry's unit, a drop-in for the daemon's, or alert rules",
        )
    ],
    Needs.HOST,
)
def template(options: Options, report: Report) -> None:
    """Print a file for systemd or Prometheus."""
    data = pkgutil.get_data("gdbext.sentry", f"shipped/{_TEMPLATES[options.name]}") or b""
    print_lines(data.decode().splitlines(), report)
