"""The one result of a command. Text, JSON and HTML are renderings of it."""

from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple, Union

from gdbext.base.problems import ERROR, NOTE, SEVERITIES, Finding, Gap, Problems

EXIT_CODES = {"clean": 0, "findings": 1, "incomplete": 3}
EXIT_USAGE = 2

# Plain JSON values only: counts and sizes are integers, addresses are hex strings.
Row = Dict[str, Any]
Getters = Dict[str, Callable[[Any], Any]]


class Column(NamedTuple):
    """How people see one key of a table's rows. Keys with no column appear in JSON alone."""

    key: str
    title: str
    kind: str = "text"  # one of gdbext.render.cells.FORMATS
    optional: bool = False  # left out when every row shown is empty here
    spare: int = 0  # on a terminal that is too narrow, those with the highest number go first


class LazyRows(Sequence[Row]):
    """Rows made as they are read, for a table that may not fit in memory."""

    def __init__(self, keys: Sequence[int], make: Callable[[int], Row]) -> None:
        self._keys, self._make = keys, make

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, at: Any) -> Any:
        return list(map(self._make, self._keys[at])) if isinstance(at, slice) else self._make(self._keys[at])


class RowsByColumn(Sequence[Row]):
    """The same, from a getter for each key. Text is made a column at a time, with no row at all."""

    def __init__(self, items: Sequence[Any], getters: Getters, for_text: Getters) -> None:
        self._items, self._getters, self._all = items, getters, {**getters, **for_text}

    def __len__(self) -> int:
        return len(self._items)

    def column(self, key: str, count: int) -> List[Any]:
        return list(map(self._all[key], self._items[:count]))

    def __getitem__(self, at: Any) -> Any:
        items = self._items[at] if isinstance(at, slice) else [self._items[at]]
        values = zip(*(map(getter, items) for getter in self._getters.values()))
        rows = [dict(zip(self._getters, each)) for each in values]
        return rows if isinstance(at, slice) else rows[0]


class Table(NamedTuple):
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    empty: str  # said instead of a table with no rows
    first_rows: Optional[int]  # how many rows text shows unless asked; None for the usual number


class Line(NamedTuple):
    """A sentence for people. Its facts belong in the summary or a table too, as JSON omits it."""

    text: str
    style: str  # "", "heading", "section" (of a report that joins several), "dim", "clean", or a severity


class Headline(Line):
    """Bad news that comes before all else."""


class Source(NamedTuple):
    """Numbered lines of a source file."""

    path: str
    first_line: int
    lines: Sequence[str]
    marked_line: int


class Listing(NamedTuple):
    """Lines under a title, such as a stack. Unless `is_open`, a page folds them away and text needs --all."""

    title: str
    lines: Sequence[str]
    is_open: bool = False


class Tile(NamedTuple):
    label: str
    group: str  # tiles of one group share a colour
    mood: str  # "idle", "busy", "warning", "error" or "off"


class TileMap(NamedTuple):
    """Many small things at a glance, such as nodes. Text gives only the size of each group."""

    title: str
    tiles: Sequence[Tile]


class FindingsHere(NamedTuple):
    """Where people read the findings and gaps, if not at the end."""


Block = Union[Line, Table, Source, Listing, TileMap, FindingsHere]


class Curve(NamedTuple):
    label: str
    tone: str  # a colour of the page: "error", "warning", "busy", "idle" or "off"
    values: Sequence[Optional[int]]


class Chart(NamedTuple):
    """Drawn on a page only."""

    title: str
    times: Sequence[float]
    curves: Sequence[Curve]
    is_bytes: bool = True
    is_wide: bool = False


class Subject(NamedTuple):
    """The one record that a report is about, which gdb's prompt gets as a value."""

    type_name: str
    address: int


class Report:
    def __init__(self, command: str, target: Optional[Row] = None) -> None:
        self.command = command
        self.target: Row = target or {}
        self.summary: Row = {}
        self.tables: Dict[str, Table] = {}
        self.problems = Problems()  # shared with the analysis, so that they keep their order
        self.blocks: List[Block] = []  # what people read, in order
        self.subject: Optional[Subject] = None
        self.bare_table = ""  # if one is named, text is its rows alone, for a script
        self.is_ticket = False
        self.stays_short = False  # in a file or a pipe too

    def say(self, text: str, style: str = "") -> None:
        self.blocks.append(Line(text, style))

    def lead_with(self, text: str) -> None:
        """It takes back any word that all is well."""
        kept = (block for block in self.blocks if not (isinstance(block, Line) and block.style == "clean"))
        self.blocks = [Headline(text, ERROR), *kept]

    @property
    def has_headline(self) -> bool:
        return any(isinstance(block, Headline) for block in self.blocks)

    def table(
        self,
        name: str,
        columns: Sequence[Column],
        title: str = "",
        empty: str = "",
        first_rows: Optional[int] = None,
    ) -> List[Row]:
        """Start a table and return its rows to fill, so that those before a failure are kept.

        A table with no columns appears in JSON alone.
        """
        rows: List[Row] = []
        self.tables[name] = Table(title, columns, rows, empty, first_rows)
        if columns:
            self.blocks.append(self.tables[name])
        return rows

    def long_table(self, name: str, columns: Sequence[Column], rows: LazyRows, first_rows: int) -> None:
        self.tables[name] = Table("", columns, rows, "", first_rows)
        self.blocks.append(self.tables[name])

    def find(self, code: str, severity: str, message: str, advice: str = "", **details: Any) -> None:
        self.problems.find(code, severity, message, advice, **details)

    def gap(self, code: str, message: str, advice: str = "") -> None:
        self.problems.gap(code, message, advice)

    def arranged(self) -> List[Block]:
        """The blocks, with exactly one place for the findings."""
        placed = any(isinstance(block, FindingsHere) for block in self.blocks)
        return self.blocks if placed else [*self.blocks, FindingsHere()]

    def findings_by_kind(self) -> List[List[Finding]]:
        """Those of one severity and code together, the gravest first."""
        kinds: Dict[Tuple[str, str], List[Finding]] = {}
        for finding in sorted(self.problems.findings, key=lambda finding: SEVERITIES.index(finding.severity)):
            kinds.setdefault((finding.severity, finding.code), []).append(finding)
        return list(kinds.values())

    def gaps_by_kind(self) -> List[List[Gap]]:
        kinds: Dict[str, List[Gap]] = {}
        for gap in self.problems.gaps:
            kinds.setdefault(gap.code, []).append(gap)
        return list(kinds.values())

    @property
    def status(self) -> str:
        if any(finding.severity != NOTE for finding in self.problems.findings):
            return "findings"
        return "incomplete" if self.problems.gaps else "clean"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]
