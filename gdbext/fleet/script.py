"""What a node's shell is given to run, and the copy of gdbext for a node that has none."""

import io
import os
import shlex
import tarfile
from typing import Optional, Sequence

from gdbext.base import locations

ABSENT = "gdbext is absent"
# Our end of its input closes when we give up on it or are ended, and the command is then ended too. For the sake of
# csh as a login shell, the script has no line break, and a space after each `!`.
_SUPERVISED = (
    "exec 3<&0; {run} </dev/null & p=$! ; "
    '(trap "" INT HUP; cat <&3; kill $p; sleep 2; rm -rf "$d") >/dev/null 2>&1 & '
    'wait $p; status=$?; rm -rf "$d"; exit $status'
)
_INSTALLED = (
    f"d=; PATH=$PATH:/usr/local/bin; command -v gdbext >/dev/null || {{ echo {ABSENT}; exit 127; }}; "
)
_SENT = (
    'head -c {size} | tar -xzmof - -C "$d" || {{ rm -rf "$d"; exit 2; }}; printf "%s\\0" "$@" >"$d/arguments"; '
    'export GDBEXT_SENT="$d"; set -- gdb -nx -batch -x; '
    "for python in /usr/libexec/platform-python python3; do "
    '$python -c "import ctypes, sys; sys.exit(sys.hexversion < 0x3060000)" 2>/dev/null && set -- $python -I; done; '
)


def for_node(arguments: Sequence[str], archive: Optional[bytes], sudo: bool) -> str:
    """With an `archive`, the script takes that on its input first."""
    if archive is None:
        script = _INSTALLED + _SUPERVISED.format(run='gdbext "$@"')
    else:
        run = '"$@" "$d/gdbext/fleet/on_node.py"'
        script = "d=$(mktemp -d) || exit 2; " + _SENT.format(size=len(archive)) + _SUPERVISED.format(run=run)
    return " ".join(map(shlex.quote, [*["sudo", "-n"] * sudo, "sh", "-c", script, "sh", *arguments]))


def archive() -> bytes:
    def wanted(member: tarfile.TarInfo) -> Optional[tarfile.TarInfo]:
        return None if os.path.basename(member.name) == "__pycache__" else member

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as tar:
        tar.add(locations.PACKAGE, "gdbext", filter=wanted)
    return packed.getvalue()
