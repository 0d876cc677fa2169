"""The x86-64 layouts of the modules' state and of Globus's callbacks, as the packages are stripped."""

from typing import Dict, List, Tuple

from gdbext.cdata import layouts
from gdbext.cdata.types import Field, Type

CHAR = Type("integer", "char", 1, signed=True)
INT = Type("integer", "int", 4, signed=True)
LONG = Type("integer", "long", 8, signed=True)
SIZE = Type("integer", "size_t", 8)


def pointer_to(target: Type) -> Type:
    return layouts.pointer_to(target, 8)


def struct(name: str, size: int, **members: Tuple[int, Type]) -> Type:
    fields = [Field(member, offset, type_) for member, (offset, type_) in members.items()]
    return Type("struct", name, size, fields=lambda: fields)


TEXT = pointer_to(CHAR)
# glibc's; these offsets are part of its ABI.
FILE = struct(
    "FILE",
    216,
    _flags=(0, Type("integer", "unsigned int", 4)),
    _IO_read_ptr=(8, SIZE),
    _IO_read_end=(16, SIZE),
    _fileno=(112, INT),
    _offset=(144, LONG),
)
_STREAM = pointer_to(FILE)
_STAT = struct("struct stat", 144, st_mtim=(88, struct("struct timespec", 16, tv_sec=(0, LONG))))
TM_FIELDS = ("tm_sec", "tm_min", "tm_hour", "tm_mday", "tm_mon", "tm_year")
_TM = struct(
    "struct tm", 56, tm_gmtoff=(40, LONG), **{name: (4 * index, INT) for index, name in enumerate(TM_FIELDS)}
)

CALLBACK = struct("globus_l_callback_info_t", 104, handle=(0, INT))
_HANDLE_ENTRY = struct("globus_l_handle_entry_t", 24, value=(8, pointer_to(CALLBACK)))
HANDLE_TABLE = struct(
    "globus_l_handle_table_t",
    32,
    table=(0, pointer_to(pointer_to(_HANDLE_ENTRY))),
    inactive=(16, pointer_to(_HANDLE_ENTRY)),
)


def type_name(scheduler: str) -> str:
    return f"globus_l_{scheduler}_logfile_state_t"


def _counters(offset: int) -> Dict[str, Tuple[int, Type]]:
    names = ("buffer_length", "buffer_point", "buffer_valid")
    return {name: (offset + 8 * index, SIZE) for index, name in enumerate(names)}


# The 2006 module adds a handle at the end, and so fits this too.
_LSF = struct(
    type_name("lsf"),
    240,
    log_dir=(0, TEXT),
    event_idx_stat=(8, _STAT),
    event_idx_path=(152, TEXT),
    start_timestamp=(168, LONG),
    end_of_file_timestamp=(176, LONG),
    path=(184, TEXT),
    is_current_file=(192, INT),
    fp=(200, _STREAM),
    buffer=(208, TEXT),
    **_counters(216),
)
_PBS = struct(
    type_name("pbs"),
    104,
    path=(0, TEXT),
    start_timestamp=(64, LONG),
    log_offset=(72, LONG),
    buffer=(80, TEXT),
    buffer_length=(88, SIZE),
    log_dir=(96, TEXT),
)
_DATED_HEAD = {"path": (0, TEXT), "start_timestamp": (8, _TM), "fp": (64, _STREAM), "buffer": (72, TEXT)}
_PBS_2006 = struct(type_name("pbs"), 128, **_DATED_HEAD, **_counters(88), log_dir=(120, TEXT))
_SGE = struct(
    type_name("sge"),
    152,
    **_DATED_HEAD,
    **_counters(88),
    need_timestamp=(112, INT),
    file_timestamp=(120, LONG),
    file_inode=(132, INT),
    log_file=(144, TEXT),
)
_FORK_HEAD = {"path": (0, TEXT), "start_timestamp": (8, LONG), "fp": (16, _STREAM), "buffer": (24, TEXT)}


def _fork_like(scheduler: str) -> List[Type]:
    return [
        struct(type_name(scheduler), 64, **_FORK_HEAD, **_counters(32)),
        struct(type_name(scheduler), 72, **_FORK_HEAD, callback=(32, INT), **_counters(40)),
    ]


# Newest first.
LAYOUTS: Dict[str, List[Type]] = {
    "lsf": [_LSF],
    "pbs": [_PBS, _PBS_2006],
    "fork": _fork_like("fork"),
    "sge": [_SGE],
    "condor": _fork_like("condor"),
}
