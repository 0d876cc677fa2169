"""The bundle's `__main__`: unpacks it once, as gdb and ctypes need real files, and runs the launcher."""

import contextlib
import os
import shutil
import stat
import sys
import tempfile
import zipfile


def unpack(bundle, folder):
    """Whole or not at all, even if another run does the same."""
    unfinished = tempfile.mkdtemp(dir=os.path.dirname(folder))
    try:
        bundle.extractall(unfinished)
        os.rename(unfinished, folder)
    except OSError:
        shutil.rmtree(unfinished, ignore_errors=True)
        if not os.path.isdir(folder):
            raise


def is_private(folder):
    """Root must not run code from a folder that another user can change, as under `sudo -E`."""
    status = os.stat(folder)
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def kept_copy(bundle):
    """None where the home folder cannot hold one, as on a full disk or a root-squashed share."""
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    nearest = data = os.path.abspath(data)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    folder = os.path.join(data, "gdbext", bundle.read("BUILD").decode())
    with contextlib.suppress(OSError):
        if os.stat(nearest).st_uid == os.geteuid():
            os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
            if is_private(os.path.dirname(folder)):
                if not os.path.isdir(folder):
                    unpack(bundle, folder)
                return folder
    return None


def main():
    with contextlib.ExitStack() as stack:
        bundle = stack.enter_context(zipfile.ZipFile(sys.path[0]))
        folder = kept_copy(bundle)
        if folder is None:
            advice = "Set XDG_DATA_HOME to a folder of your own with 10 MB free."
            try:
                if sys.argv[1:2] == ["gdbinit"]:
                    raise OSError("gdb needs a copy that stays")
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="gdbext-"))
                bundle.extractall(folder)
            except OSError as error:
                print(
                    f"gdbext: cannot unpack the bundle in your home folder: {error}. {advice}",
                    file=sys.stderr,
                )
                return 2
        sys.path[0] = folder
        from gdbext.cli.main import main as launch

        return launch()


sys.exit(main())
