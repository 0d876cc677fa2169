"""`gdbext COMMAND ...`"""

import sys
from typing import List, Optional

from gdbext.linux import oom_score


def main(arguments: Optional[List[str]] = None) -> int:
    # Before the imports, which alone may take more memory than is left.
    with oom_score.first_victim():
        from gdbext.cli import dispatch

        return dispatch.run(sys.argv[1:] if arguments is None else arguments)
