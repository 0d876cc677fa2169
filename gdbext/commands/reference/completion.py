"""A completion script for bash, which zsh can load too."""

from typing import Iterator, Sequence

from gdbext.commands.declaration import Argument, Command
from gdbext.commands.reference import options
from gdbext.daemons import registry


def script(shell: str, commands: Sequence[Command]) -> Iterator[str]:
    if shell == "zsh":
        yield "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }"
        yield "autoload -Uz bashcompinit && bashcompinit"
    yield "_gdbext() {"
    yield '  local typed=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]} offered=""'
    yield "  if ((COMP_CWORD == 1)) || [[ $before == help ]]; then"
    yield f'    offered="{" ".join(command.name for command in commands)} help --help --version"'
    yield "  else"
    yield "    case ${COMP_WORDS[1]} in"
    for command in commands:
        yield f"    {command.name})"
        yield from (f"      {line}" for line in _cases(options.everything_for(command)))
    yield "    esac"
    yield "  fi"
    yield '  COMPREPLY=($(compgen -W "$offered" -- "$typed"))'
    yield "}"
    # With nothing offered, the shell completes file names.
    yield "complete -o default -F _gdbext gdbext"


def _cases(arguments: Sequence[Argument]) -> Iterator[str]:
    flagged = [argument for argument in arguments if argument.is_option]
    yield "case $before/$typed in"
    for argument in (argument for argument in flagged if argument.takes_value):
        words = [d.name for d in registry.KNOWN] if "--pid" in argument.flags else argument.words
        yield f'{"|".join(f"{flag}/*" for flag in argument.flags)}) offered="{" ".join(words)}" ;;'
    yield f'*/-*) offered="{" ".join(flag for argument in flagged for flag in argument.main_flags)} --help" ;;'
    words = [word for argument in arguments if argument not in flagged for word in argument.words]
    yield f'*) offered="{" ".join(words)}" ;;'
    yield "esac ;;"
