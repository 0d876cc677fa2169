"""Where types come from. The default knows none, as for a stripped program."""

from typing import List, Optional, Sequence

from gdbext.cdata.types import Type


class TypeSource:
    def find_type(self, name: str) -> Optional[Type]:
        """By a name of our own code, such as `struct job_record`; never by text from the target."""
        return None

    def global_type(self, name: str) -> Optional[Type]:
        """The type of a global or file-static variable, whatever frame is selected."""
        return None

    def return_type(self, function: str) -> Optional[Type]:
        return None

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
