"""File names from gdb, which decodes them by its locale and fails on what that cannot spell."""

import os
from typing import Callable, Optional, Union

import gdb


def exactly(ask: Callable[[], Optional[str]]) -> str:
    """gdb's answer as a string that names the same bytes to Python's file functions."""
    try:
        return for_this_python(ask() or "")
    except UnicodeDecodeError as error:
        return os.fsdecode(error.object)


def for_this_python(path: str) -> str:
    """Another Python, or gdb, may have taken it for UTF-8 where this one takes names for ASCII."""
    try:
        return os.fsdecode(os.fsencode(path))
    except UnicodeEncodeError:
        return os.fsdecode(path.encode("utf-8", "surrogateescape"))


def file_of(holder: Union[gdb.Objfile, gdb.Progspace, None]) -> str:
    """A path on this machine; "" if there is none."""
    path = exactly(lambda: holder.filename if holder else None)
    if path.startswith("target:"):
        return f"/proc/{gdb.selected_inferior().pid}/root{path[len('target:') :]}"
    return path
