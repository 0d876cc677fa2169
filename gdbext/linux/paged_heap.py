"""gdb's own heap in a file, which the kernel can page out on a host with no swap and no memory to spare.

gdb runs this file before it reads anything, so it imports next to nothing. It has malloc grow its heap by
large blocks, maps the file over each, and frees them: whatever gdb and its Python allocate then lies in the file.
"""

import ctypes
import os

VARIABLE = "GDBEXT_PAGING_FILE"  # its descriptor
# One heap that only grows, for every thread and for Python too.
ENVIRONMENT = {
    "PYTHONMALLOC": "malloc",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TOP_PAD_": "0",
}
_M_TRIM_THRESHOLD = -1
_PROT_READ_WRITE, _MAP_SHARED_FIXED, _MADV_RANDOM = 3, 0x11, 1
_FIRST_STEP, _LARGEST_STEP = 1 << 24, 1 << 30


def is_on() -> bool:
    """If so, a fork would share our heap, and must not run Python."""
    return os.environ.get(VARIABLE, "").endswith(f"@{os.getpid()}")


def _turn_on(file: int) -> None:
    libc, size_t, page = ctypes.CDLL(None), ctypes.c_size_t, os.sysconf("SC_PAGE_SIZE")
    libc.malloc.restype = size_t
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    blocks, offset, step, size = [], 0, _FIRST_STEP, os.fstat(file).st_size
    while offset + _FIRST_STEP <= size:
        length = min(step, size - offset)
        block = libc.malloc(size_t(length))
        if not block:
            break
        blocks.append(block)
        start, end = block + -block % page, (block + length) // page * page
        span = size_t(start), size_t(end - start)
        libc.mmap(*span, _PROT_READ_WRITE, _MAP_SHARED_FIXED, file, size_t(offset))
        libc.madvise(*span, _MADV_RANDOM)
        offset, step = offset + length, min(2 * step, _LARGEST_STEP)
    for block in blocks:
        libc.free(size_t(block))
    os.set_inheritable(file, False)
    os.environ[VARIABLE] += f"@{os.getpid()}"


if __name__ == "__main__":
    _turn_on(int(os.environ[VARIABLE]))
