"""Bit fields, laid out by ctypes and read back as a record."""

import ctypes

from hypothesis import given
from hypothesis import strategies as st

from gdbext.cdata.records import Record
from gdbext.cdata.types import Field, Type


class Packed(ctypes.Structure):
    _fields_ = (("flags", ctypes.c_uint, 5), ("offset", ctypes.c_int, 12))


@given(st.integers(0, 31), st.integers(-2048, 2047))
def test_a_signed_bit_field_keeps_its_sign(flags, offset):
    fields = [
        Field("flags", 0, Type("integer", "unsigned int", 4), 0, 5),
        Field("offset", 0, Type("integer", "int", 4, signed=True), 5, 12),
    ]
    record = Record(None, Type("struct", "packed", 4, fields=lambda: fields), 0, bytes(Packed(flags, offset)))
    assert (record.number("flags"), record.number("offset")) == (flags, offset)
