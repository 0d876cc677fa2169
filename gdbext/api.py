"""For your own gdb scripts, once gdbext is sourced: `from gdbext import api`. See docs/python-api.md.

These names keep working in later releases. Every other module is internal.
"""

import json
from typing import Any, Dict, Iterator, Union

from gdbext.base.errors import GdbextError as Error
from gdbext.base.errors import UsageError
from gdbext.commands import catalogue, parsing, running
from gdbext.commands.declaration import Needs
from gdbext.daemons import registry
from gdbext.daemons.slurm import SlurmDaemon
from gdbext.daemons.slurm.common.process import SlurmProcess
from gdbext.gdbapi.session import SESSION
from gdbext.gdbui import register
from gdbext.gdbui.script_records import Record, address_of
from gdbext.linux import oom_score
from gdbext.render import json_record

__all__ = ["Error", "Record", "read", "run", "slurm_bits", "slurm_list"]


def run(name: str, *arguments: object) -> Dict[str, Any]:
    """The JSON record of a reading command, on whatever gdb has open."""
    command = catalogue.commands().get(name)
    if command is None or command.needs is not Needs.MEMORY:
        raise UsageError(f"`{name}` is not a command that reads a daemon", "`help gdbext` lists them.")
    try:
        options = parsing.parser_for(command, in_launcher=False).options([*map(str, arguments), "--json"])
    except parsing.HelpWanted:
        raise UsageError("--help gives no record", f"Use `help {name}`.") from None
    register.use_profile(options)
    with oom_score.first_victim():
        return dict(json.loads(json_record.render(running.run_on_target(command, options, SESSION.target()))))


def read(expression: str) -> Record:
    """The value of a C expression in the selected frame. It may not call or assign."""
    target = SESSION.target()
    return Record.of((registry.recognise(target) or target).evaluate(expression))


def slurm_list(pointer: Union[Record, int], type_name: str) -> Iterator[Record]:
    """The elements of one of Slurm's lists, as records of that type. A list that loops raises Error."""
    process = _slurm()
    type_ = process.target.type(type_name)
    return (Record(process.memory, type_, item) for item in process.lists.items(address_of(pointer)))


def slurm_bits(pointer: Union[Record, int]) -> Iterator[int]:
    """The indices that are set in one of Slurm's bitmaps; none for NULL."""
    bitmap = _slurm().bitmaps.read(address_of(pointer))
    return iter(bitmap.indices() if bitmap else ())


def _slurm() -> SlurmProcess:
    return registry.require(SESSION.target(), SlurmDaemon).process
