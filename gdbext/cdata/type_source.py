"""Debug info found by address, as a name may belong to several statics. The default knows nothing."""

from typing import List, Optional, Sequence

from gdbext.cdata.types import Type


class Declarations:
    def name_at(self, address: int) -> str:
        """The demangled name of the symbol that covers `address`, or ""."""
        return ""

    def type_at(self, name: str, address: int) -> Optional[Type]:
        """Of the global or file-static variable that has both this name and this address."""
        return None

    def pointees(self, function: int) -> List[Type]:
        """The structs that its arguments and outermost locals point at, in the order of their declarations."""
        return []

    def structs(self, functions: Sequence[int], least: int, most: int) -> List[Type]:
        """Those from `least` to `most` bytes long that the files of these functions know."""
        return []
