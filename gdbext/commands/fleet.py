"""`fleet` from its options: the command for the nodes, or the reports that were saved."""

import os
from typing import Callable, Dict, List, Mapping, Optional, Sequence, Tuple

from gdbext.base import console, words
from gdbext.base.errors import UsageError
from gdbext.commands import parsing
from gdbext.commands.declaration import Command, Needs, Options
from gdbext.daemons.slurm.common import hostlist
from gdbext.fleet import gathering, outcomes, saved
from gdbext.fleet.outcomes import Outcome
from gdbext.linux import whole_files
from gdbext.render import html_page
from gdbext.report import Report
from gdbext.views import fleet as view


def run(options: Options, commands: Mapping[str, Command], report: Report) -> None:
    if bool(options.line) == bool(options.read) or not (options.read or options.nodes):
        raise UsageError(
            "fleet needs either -w NODES and a command, or --read DIR", "See `gdbext fleet --help`."
        )
    line = _for_the_nodes(options, commands) if options.line else []
    if options.html:
        html_page.require_writable(options.html)
    wanted, excluded = (words.split(" ".join(given or ())) for given in (options.nodes, options.excluded))
    if options.read:
        found = _read(options.read, wanted, excluded)
    else:
        way = gathering.Way(*(getattr(options, name) for name in gathering.Way._fields))
        nodes = gathering.nodes_of(wanted, excluded)
        save = _saver(options.save)
        found = list(gathering.Gathering(nodes, way, save).run(line).items())
        for node, (verdict, _, said, _) in found:
            if verdict in outcomes.WITHOUT_REPORT:  # or that of an earlier run would stand for it
                save(node, f"fleet found it {verdict}. {said}".strip().encode())
    groups = outcomes.fold(found)
    view.show(groups, report)
    if options.html:
        title = f"{line[0] if line else 'Reports'} on {report.summary['nodes']:,} nodes"
        html_page.save(options.html, html_page.render(view.with_map(groups, report), title))
        console.tell(f"wrote {options.html}")


def _for_the_nodes(options: Options, commands: Mapping[str, Command]) -> List[str]:
    """Checked here, and not a thousand times there. What it says of the output is meant for fleet's."""
    name, *rest = options.line[options.line[0] in ("--", "gdbext") :] or [""]
    command = commands.get(name)
    if command is None:
        raise UsageError(f"`{name}` is not a command", f"{words.nearest(name, commands)}See `gdbext --help`.")
    if command.needs not in (Needs.MEMORY, Needs.MACHINE):
        does = (
            "stops a daemon and may write to it" if command.needs is Needs.CONTROL else "is not one of them"
        )
        raise UsageError(f"fleet runs only the commands that read, and {name} {does}", "Run it on one node.")
    of_output = parsing.Parser(prog="gdbext fleet", add_help=False, allow_abbrev=False)
    for each in parsing.OUTPUT_ARGUMENTS:
        of_output.add_argument(*each.flags, **each.settings)
    of_output.add_argument("--html")
    asked, rest = of_output.parse_known_args(rest)
    if asked.json or asked.format:
        options.json, options.format = asked.json, asked.format
        of_output.settle_format(options)
    vars(options).update({key: value for key, value in vars(asked).items() if value})
    there = parsing.parser_for(command, in_launcher=True).options(rest)
    if command.needs is Needs.MEMORY and bool(there.pid) == bool(there.core):
        raise UsageError(f"{name} needs either -p NAME or -c CORE", "As in `triage -p slurmd`.")
    if getattr(there, "attach", False):
        raise UsageError("fleet does not take --attach, as a lost connection could keep a daemon stopped")
    return [name, "--json", *rest]


def _saver(folder: Optional[str]) -> Callable[[str, bytes], None]:
    def save(node: str, record: bytes) -> None:
        try:
            whole_files.write(
                os.path.join(f"{folder}", f"{node}.json"), f"{record.decode()}\n", is_durable=False
            )
        except OSError as error:
            console.tell(f"cannot save the report of {node}: {error.strerror}")

    if folder is None:
        return lambda node, record: None
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make {folder}: {error.strerror}") from None
    return save


def _read(places: Sequence[str], wanted: Sequence[str], excluded: Sequence[str]) -> List[Tuple[str, Outcome]]:
    """With -w, the nodes that left no file are not forgotten."""

    def named(sets: Sequence[str]) -> Dict[str, None]:
        has_groups = any(each.startswith("@") for each in sets)
        return dict.fromkeys(
            gathering.nodes_of(sets, ()) if has_groups else (n for s in sets for n in hostlist.expand(s))
        )

    found, expected, left_out = saved.read(places), named(wanted), named(excluded)
    # A file or a host may have more after the node's name, as in n1.leak.
    typed = {**expected, **left_out}
    shortened = ((node, node.partition(".")[0], each) for node, each in found)
    found = [
        (short if short in typed and node not in typed else node, each) for node, short, each in shortened
    ]
    absent = expected.keys() - {node for node, _ in found}
    found += [(node, Outcome(outcomes.MISSING)) for node in absent]
    found = [
        (node, each) for node, each in found if node not in left_out and (node in expected or not expected)
    ]
    if not found:
        raise UsageError("-x leaves no node")
    return found
