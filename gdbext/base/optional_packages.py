"""tabulate and pygments, if gdb's Python can import the installed copies. Nothing depends on them."""

import functools
import importlib
import os
import sys
from types import ModuleType
from typing import List, Optional

from gdbext.base.locations import FOLDERS_VARIABLE, PACKAGE


@functools.lru_cache(maxsize=None)
def load(name: str) -> Optional[ModuleType]:
    beside_us = os.path.dirname(PACKAGE)
    folders = [beside_us, *filter(None, os.environ.get(FOLDERS_VARIABLE, "").split(os.pathsep))]
    before = sys.path[:]
    # Only for this import: the rest of those folders was installed for another Python.
    sys.path += folders
    try:
        return importlib.import_module(name)
    except Exception:  # a release for a newer Python can fail in any way
        return None
    finally:
        sys.path[:] = before


def highlight(lines: List[str], module: str, formatter: str, **settings: bool) -> Optional[List[str]]:
    """C or C++ source, through one of pygments' formatters."""
    pygments, lexers = load("pygments"), load("pygments.lexers.c_cpp")
    formatters = load(f"pygments.formatters.{module}")
    if not (pygments and lexers and formatters):
        return None
    lexer = lexers.CppLexer(stripnl=False)
    coloured = pygments.highlight("\n".join(lines), lexer, getattr(formatters, formatter)(**settings))
    return list(coloured.split("\n")[: len(lines)])
