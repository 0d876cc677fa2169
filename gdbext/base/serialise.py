"""Named tuples as plain JSON values and back, for the files that every later release must read."""

import math
from typing import Any, Type, TypeVar, Union, cast

T = TypeVar("T")


def to_plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    return [to_plain(item) for item in value] if isinstance(value, (list, tuple)) else value


def from_plain(kind: Type[T], value: object) -> T:
    """Checked against the annotations: ValueError if it does not fit.

    Unknown keys are ignored, and a field with a default may be absent, so a format can gain fields.
    """
    return cast(T, _convert(kind, value))


def _convert(kind: Any, value: Any) -> Any:
    if hasattr(kind, "_fields") and isinstance(value, dict):
        missing = set(kind._fields) - set(value) - set(kind._field_defaults)
        if missing:
            raise ValueError(f"`{min(missing)}` is missing")
        types = kind.__annotations__
        return kind(**{name: _convert(types[name], value[name]) for name in kind._fields if name in value})
    origin = getattr(kind, "__origin__", None)
    if origin is Union:  # only ever Optional
        return None if value is None else _convert(kind.__args__[0], value)
    if origin and issubclass(origin, list) and isinstance(value, list):
        return [_convert(kind.__args__[0], item) for item in value]
    if origin and issubclass(origin, dict) and isinstance(value, dict):
        return {key: _convert(kind.__args__[1], item) for key, item in value.items()}
    if kind in (int, float) and type(value) in (int, kind):
        if abs(value) < 1 << 65 and math.isfinite(value):
            return kind(value)
    elif type(value) is kind:
        return value
    raise ValueError(f"{value!r:.40} is out of place")
