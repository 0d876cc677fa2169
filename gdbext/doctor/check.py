"""The outcome of one check."""

from typing import NamedTuple

from gdbext.base.problems import ERROR, NOTE, WARNING


class Check(NamedTuple):
    name: str
    detail: str
    severity: str = ""  # "" if it passed
    code: str = ""
    advice: str = ""
    fix: str = ""  # a command for the shell


def passed(name: str, detail: str) -> Check:
    return Check(name, detail)


def error(name: str, code: str, detail: str, advice: str, fix: str = "") -> Check:
    """gdbext cannot work."""
    return Check(name, detail, ERROR, code, advice, fix)


def warning(name: str, code: str, detail: str, advice: str, fix: str = "") -> Check:
    """Some commands cannot work, or will be slow."""
    return Check(name, detail, WARNING, code, advice, fix)


def note(name: str, code: str, detail: str, advice: str, fix: str = "") -> Check:
    return Check(name, detail, NOTE, code, advice, fix)
