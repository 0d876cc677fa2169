"""Seeded damage to a core file, where it hurts: headers, notes, and the words that the daemon uses."""

import contextlib
import os
import subprocess
from pathlib import Path

from gdbext.elf.reader import PT_LOAD, Elf

PT_NOTE, WRITABLE, PAGE = 4, 2, 4096


class Core:
    def __init__(self, path):
        self.path = Path(path)
        elf = Elf.open(str(path))
        self.size, self.word = len(elf.data), 8 if elf.data[4] == 2 else 4
        self.headers = 64 + 56 * len(elf.segments)
        self.notes = [(s.offset, s.file_size) for s in elf.segments if s.type == PT_NOTE]
        writable = [s for s in elf.segments if s.type == PT_LOAD and s.flags & WRITABLE]
        self.pages = [
            (s.offset + start, s.address + start)
            for s in writable
            for start in range(0, s.file_size, PAGE)
            if elf.data[s.offset + start : s.offset + start + PAGE] != bytes(PAGE)
        ]
        # (offset, address, value) of each word that is not 0, and of those that point into writable memory
        self.words = [
            (offset + index * self.word, address + index * self.word, value)
            for offset, address in self.pages
            for index, value in enumerate(
                memoryview(elf.data[offset : offset + PAGE]).cast("Q" if self.word == 8 else "I")
            )
            if value
        ]
        in_use = {address // PAGE for _, address in self.pages}
        self.pointers = [word for word in self.words if word[2] // PAGE in in_use]

    def packed(self, value):
        return (value % 256**self.word).to_bytes(self.word, "little")


def _some(random):
    return range(random.choice([1, 5, 30, 200, 1000]))


def headers(core, random):
    return [(random.randrange(core.headers), random.randbytes(1)) for _ in range(random.randint(1, 8))]


def notes(core, random):
    offset, size = random.choice(core.notes)
    return [(offset + random.randrange(size), random.randbytes(1)) for _ in _some(random)]


def registers(core, random):
    """Of the first thread, whose note comes first or second."""
    offsets = (core.notes[0][0] + 4 + core.word * random.randrange(70) for _ in range(6))
    return [(offset, core.packed(random.choice(core.words)[2])) for offset in offsets]


def wild_pointers(core, random):
    def wild(value):
        return random.choice([0, 1, -1, value + 1, value + 8, value ^ 1 << 30, random.getrandbits(47)])

    return [
        (offset, core.packed(wild(value)))
        for offset, _, value in (random.choice(core.pointers) for _ in _some(random))
    ]


def crossed_pointers(core, random):
    """To themselves or to a neighbour's target, which makes cycles and confuses types."""
    edits = []
    for _ in _some(random):
        index = random.randrange(len(core.pointers))
        offset, address, _ = core.pointers[index]
        other = core.pointers[max(0, index - random.randrange(12))][2]
        edits.append((offset, core.packed(random.choice([address, address - core.word, other, other]))))
    return edits


def absurd_numbers(core, random):
    numbers = [0, 0x7FFFFFFF, 0xFFFFFFFF, 0xFFFFFFFE, 0x10001, 0xFFFFF, 1 << 24]
    places = (random.choice(core.words)[0] + random.choice([0, 0, 4]) for _ in _some(random))
    return [(offset, random.choice(numbers).to_bytes(4, "little")) for offset in places]


def overruns(core, random):
    fills = [b"\0", b"\xff", b"A", b"\x1b[2J<b>\xc3"]
    return [
        (random.choice(core.words)[0], (random.choice(fills) * 600)[: random.choice([24, 100, 600])])
        for _ in range(random.randint(1, 12))
    ]


def lost_pages(core, random):
    pages = random.sample(core.pages, random.randint(1, 4))
    return [(offset, random.choice([bytes(PAGE), random.randbytes(PAGE)])) for offset, _ in pages]


def truncation(core, random):
    """An edit with no bytes cuts the file there."""
    return [
        (
            random.choice(
                [random.randrange(core.headers + PAGE), *(random.choice(core.pages)[0] + 99 for _ in "123")]
            ),
            None,
        )
    ]


KINDS = [
    headers,
    notes,
    registers,
    wild_pointers,
    crossed_pointers,
    absurd_numbers,
    overruns,
    lost_pages,
    truncation,
]


@contextlib.contextmanager
def wounded(core, edits, path):
    """A sparse copy of the core at `path`, with the edits."""
    subprocess.run(["cp", "--sparse=always", core.path, path], check=True)
    try:
        with open(path, "r+b", buffering=0) as file:
            for offset, data in edits:
                if data is None:
                    file.truncate(offset)
                else:
                    os.pwrite(file.fileno(), data[: max(core.size - offset, 0)], offset)
        yield path
    finally:
        path.unlink()
