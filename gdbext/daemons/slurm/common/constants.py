"""Macros, which DWARF lacks, and the bounds of what is plausible."""

NO_VAL = 0xFFFFFFFE
JOB_MAGIC = 0xF0B7392C
MOST_NODES = 1 << 20
