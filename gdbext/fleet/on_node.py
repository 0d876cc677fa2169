"""The launcher of a gdbext that was sent to a node. gdb's own Python can run it, where there is no other."""

import os
import sys


def _main() -> int:
    folder = os.environ.pop("GDBEXT_SENT")
    with open(os.path.join(folder, "arguments"), "rb") as file:
        arguments = [os.fsdecode(each) for each in file.read().split(b"\0")[:-1]]
    sys.path.insert(0, folder)
    from gdbext.cli.main import main

    return main(arguments)


if __name__ == "__main__":
    os._exit(_main())
