"""Finding and unchecked codes in the manual and in the source, whatever call raises them."""

import ast
import re

_CODE = r"[a-z]+(?:-[a-z]+)*"
# Values of `room_limit` and `held_by`, and the name of a process, which are spelled as a code is.
_NOT_CODES = {"address-space", "free-list", "trap-keeper"}


def quoted_in_manual(product):
    return set(re.findall(f"`({_CODE})`", product.manual()))


def strings_in_source(product):
    """Whole string constants, so that a word in a comment or a sentence does not count."""
    package = product.root / "gdbext"
    nodes = (node for path in package.rglob("*.py") for node in ast.walk(ast.parse(path.read_text())))
    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    data = "".join(path.read_text() for path in package.rglob("*.json"))
    return strings | set(re.findall(r'"([\w-]+)"', data))


def listed(product, commands):
    """Those in the manual's tables of codes, and those that its prose shares with the source."""
    tables = re.findall(r"^\| (?:Code|Finding|Rule|Cause) .*\n((?:\|.*\n)+)", product.manual(), re.MULTILINE)
    first_cells = " ".join(row.split("|")[1] for table in tables for row in table.splitlines())
    in_prose = {word for word in quoted_in_manual(product) & strings_in_source(product) if "-" in word}
    return set(re.findall(f"`({_CODE})`", first_cells)) | in_prose - set(commands) - _NOT_CODES
