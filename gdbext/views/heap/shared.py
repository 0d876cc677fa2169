"""What several of the memory commands show alike."""

from gdbext.report import Column

BLOCKS = Column("blocks", "BLOCKS", "count")
BYTES = Column("bytes", "BYTES", "bytes")
SHARE = (Column("share", "SHARE", "share"), Column("share", "", "bar"))
GUESS = Column("guess", "GUESS", "flag", optional=True)


def share(part: int, whole: int) -> float:
    return round(part / whole, 4) if whole else 0.0


def hedged(name: str, guess: bool) -> str:
    return f"probably {name}" if guess else name
