"""What gdbext needs to know about a processor."""

import struct
from typing import Callable, Dict, Mapping, NamedTuple, Optional, Sequence, Tuple

from gdbext.arch.instructions import Decoder

ReadWords = Callable[[int, int], Sequence[int]]  # takes an address and a count


class LibraryLayout(NamedTuple):
    """Sizes and offsets in glibc and libstdc++."""

    mutex_size: int
    mutex_kind: int
    rwlock_size: int
    rwlock_alignment: int
    rwlock_writer: int  # its thread id
    descriptor_tid: int
    descriptor_state: int  # its `cancelhandling`
    arena_tops: Dict[
        int, Tuple[int, int]
    ]  # by where `top` may lie: the fastbins before it, and the alignment
    heap_alignments: Tuple[int, ...]  # of a thread's heap, usually and with huge pages
    exception_type: int  # how far a thrown exception's type_info lies before its class


class SavedFault(NamedTuple):
    signal: int
    address: Optional[int]


class Arch(NamedTuple):
    name: str
    elf_machine: int
    word: int  # bytes in a pointer
    word_format: str  # for the struct module
    page: int
    address_limits: Tuple[int, ...]  # where a process's addresses may end, if it can run out of them

    registers: Tuple[str, ...]  # in the order of a core's NT_PRSTATUS note
    general: Tuple[str, ...]  # those that may hold a variable or an address
    pc: str
    sp: str
    frame_pointer: str
    thread_pointer: str  # "" if it is in no register,
    thread_pointer_note: Optional[Tuple[int, int]]  # but in a note of this type, at this offset

    arguments: Tuple[str, ...]  # the registers of a function's first arguments; the rest are on the stack
    result: str
    preserved: Tuple[str, ...]  # the registers that keep a caller's values through a call
    pushed_by_call: int  # bytes, for the return address
    red_zone: int  # bytes below the stack pointer that a function may use
    # Code that sets the frame pointer up; its one group is the size of the locals, in the bytes of the code.
    frame_prologue: Optional[bytes]
    breakpoint: bytes
    decoder: Optional[Decoder]

    system_call: Tuple[str, ...]  # the registers that hold its number and its arguments
    call_names: Dict[int, str]  # by number; calls that differ only in the width of a type share a name
    socket_calls: Dict[int, str]  # the same, by the first argument of socketcall
    ipc_calls: Dict[int, str]  # and of ipc
    # From the stack pointer of a signal frame, and the pc that it returns to.
    saved_fault: Callable[[ReadWords, int, int], Optional[SavedFault]]

    prstatus_pid: int  # offsets in NT_PRSTATUS
    prstatus_registers: int
    prpsinfo_pid: int  # and in NT_PRPSINFO
    prpsinfo_name: int
    register_notes: Tuple[int, ...]  # the types of notes that only this processor's threads have
    # Parts such a note, by its type, into what every gdb reads and the rest.
    split_note: Callable[[int, bytes], Tuple[bytes, Optional[bytes]]]

    library: LibraryLayout

    def unpack_registers(self, data: bytes, offset: int = 0) -> Dict[str, int]:
        values = struct.unpack_from(f"<{len(self.registers)}{self.word_format}", data, offset)
        return dict(zip(self.registers, values))

    def pack_registers(self, known: Dict[str, int]) -> bytes:
        """The others are 0."""
        values = (known.get(name, 0) % (1 << 8 * self.word) for name in self.registers)
        return struct.pack(f"<{len(self.registers)}{self.word_format}", *values)

    def call_in(self, registers: Mapping[str, int]) -> Optional[int]:
        """The number of the system call that a stopped thread is in, or has just left."""
        number = signed(registers.get(self.system_call[0], -1), self.word)
        return number if number >= 0 else None

    def call_number(self, name: str) -> int:
        return next(number for number, known in self.call_names.items() if known == name)

    def return_slot(self, callers_sp: int) -> int:
        """Where a call leaves its return address."""
        return callers_sp - self.pushed_by_call


def signed(number: int, size: int) -> int:
    half = 1 << 8 * size - 1
    return (number + half) % (2 * half) - half


def numbered(text: str) -> Dict[int, str]:
    words = text.split()
    return dict(zip(map(int, words[::2]), words[1::2]))
