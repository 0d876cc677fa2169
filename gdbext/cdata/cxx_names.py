"""C++ names, as people would write them."""

import json
import re
from typing import List

_PLUMBING = re.compile(r"(\.|->)_M_\w+")
_LENGTH = re.compile(r"L?(\d{1,4})")
_ABI_TAG = re.compile(r"\[abi:\w+\]")
_LONGEST_KEY = 40


def tidy(step: str) -> str:
    """Without the library's own members: `->name._M_dataplus._M_p` is `->name`."""
    return _PLUMBING.sub("", step)


def short(name: str) -> str:
    """As people write it."""
    if "std::" not in name:
        return name
    name = name.replace("::__cxx11", "").replace(" >", ">").replace(" >", ">")
    return name.replace(
        "std::basic_string<char, std::char_traits<char>, std::allocator<char>>", "std::string"
    )


def with_key(path: str, key: str) -> str:
    """As in `cache["name"]`, from `cache[*]`."""
    shown = json.dumps(key[:_LONGEST_KEY] + "..." * (len(key) > _LONGEST_KEY), ensure_ascii=False)
    return f"{path[:-3] if path.endswith('[*]') else path}[{shown}]"


def untagged(name: str) -> str:
    """Without its ABI tags, whether or not gdb has demangled it."""
    return (name.startswith("_Z") and demangled_class(name[2:])) or _ABI_TAG.sub("", name)


def demangled_class(mangled: str) -> str:
    """Enough for a stripped program, whose classes gdb cannot name. Template arguments are left out."""
    position, parts = 2 if mangled.startswith("NK") else int(mangled.startswith("N")), []
    if mangled.startswith("St", position):
        position, parts = position + 2, ["std"]
    match = _LENGTH.match(mangled, position)
    while match:
        position = match.end() + int(match.group(1))
        parts.append(mangled[match.end() : position].replace("_GLOBAL__N_1", "(anonymous namespace)"))
        tag = mangled.startswith("B", position) and _LENGTH.match(mangled, position + 1)
        position = tag.end() + int(tag.group(1)) if tag else position
        match = _LENGTH.match(mangled, position)
    return "::".join(parts) + ("<...>" if mangled.startswith("I", position) else "") if parts else ""


def template_arguments(name: str) -> List[str]:
    arguments, depth, start = [], 0, name.find("<") + 1
    for position, letter in enumerate(name[start:], start):
        if not depth and letter in ",>":
            arguments.append(name[start:position].strip())
            start = position + 1
        depth += (letter in "<(") - (letter in ">)")
    return arguments
