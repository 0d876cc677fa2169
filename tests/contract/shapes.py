"""A JSON value as facts such as `tables.jobs[].job_id: integer`, and what breaks those."""

import collections
import json
import re

# Objects whose keys are data, such as the names of states or of gres.
_KEYED_BY_DATA = re.compile(r"(.*\.)?(states|gres|gres_allocated|limits)")
# Scripts match on these words, so the value is pinned and not only its type.
_WORDS = re.compile(
    r"schema|command|status|format|target\.kind|findings\[.*\]\.(severity|section)"
    r"|summary\.(crash\.)?(verdict|cause|signal|crashed|stuck|ended|ended_by|layout|daemon|redacted)"
)
_CODE = re.compile(r"(?:findings|unchecked)\[([^]]+)\]")
_NAMES = {type(None): "null", bool: "boolean", int: "integer", float: "number", list: "list", dict: "object"}
_NARROWER = {"number": "integer", "string": "address"}
_OPEN = {"null", "any"}  # only the key is promised
_PARTIAL = ", in some rows"


def _kind(path, value):
    if _WORDS.fullmatch(path) and not isinstance(value, (list, dict)):
        return json.dumps(value)
    if isinstance(value, str):
        return "address" if re.fullmatch("0x[0-9a-f]+", value) else "string"
    return _NAMES[type(value)]


def _walk(path, value):
    if path:
        yield path, _kind(path, value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _walk(f"{path}.{'*' if _KEYED_BY_DATA.fullmatch(path) else key}".lstrip("."), item)
    elif isinstance(value, list):
        for item in value:
            yield from _walk(f"{path}[{item['code'] if path in ('findings', 'unchecked') else ''}]", item)


def _kinds(value):
    found = collections.defaultdict(set)
    for path, kind in _walk("", value):
        found[path].add(kind)
    return found


def _in_only_some_rows(value):
    steps = list(_walk("", value))
    keys = collections.Counter(path for path, _ in steps)
    rows = collections.Counter(path for path, kind in steps if kind == "object")
    return {path for path in keys if path[-1] not in "]*" and keys[path] < rows[path.rpartition(".")[0]]}


def _with_narrower(kinds):
    return kinds | {_NARROWER[kind] for kind in kinds & set(_NARROWER)}


def _codes(paths):
    return {match[0]: match[1] for match in map(_CODE.match, paths) if match}


def codes_in(facts):
    return set(_codes(facts).values())


def facts_of(rounds):
    """What held in every round of one run. A value that was null in only some is `any`."""
    shapes = [_kinds(value) for value in rounds]
    outcomes = {(*sorted(_codes(shape)), *shape.get("status", ())) for shape in shapes}
    assert len(outcomes) == 1, f"its outcome depends on chance: {outcomes}"
    facts, partial = set(), set().union(*map(_in_only_some_rows, rounds))
    for path in set.intersection(*map(set, shapes)):
        each = [shape[path] - {"null"} for shape in shapes]
        kinds = set().union(*each)
        kinds -= {_NARROWER.get(kind) for kind in kinds}
        if not kinds:
            kinds = {"null"}
        elif not all(_with_narrower({kind}) & seen for kind in kinds for seen in each):
            kinds = {"any"}
        facts.add(f"{path}: {' | '.join(sorted(kinds))}{_PARTIAL * (path in partial)}")
    return facts


def breaches(facts, value, released_codes=frozenset()):
    """How `value` would break a script. New keys and new codes do not."""
    shape, partial, found = _kinds(value), _in_only_some_rows(value), []
    for fact in sorted(facts):
        path, _, described = fact.partition(": ")
        pinned, seen = set(described.removesuffix(_PARTIAL).split(" | ")), shape.get(path, set())
        if not seen:
            found.append(f"{path} is lost")
        elif path in partial and not described.endswith(_PARTIAL):
            found.append(f"{path} is lost from some rows")
        elif not pinned & _OPEN and (
            seen - {"null"} - _with_narrower(pinned)
            or not all(_with_narrower({kind}) & seen for kind in pinned)
        ):
            found.append(f"{path} was {described}, and is {' | '.join(sorted(seen))}")
    before = _codes(facts)
    new = [path for path, code in _codes(shape).items() if code in released_codes and path not in before]
    return found + [f"{path} was not raised here" for path in sorted(new)]


def differences(old, new, path=""):
    """Where `new` does not hold the very values of `old`. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key in new:
                yield from differences(old[key], new[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is lost"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, item in enumerate(old):
            yield from differences(item, new[index], f"{path}[{index}]")
    elif old != new:
        yield f"{path} was {old!r:.200}, and is {new!r:.200}"
