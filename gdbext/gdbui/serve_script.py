"""gdb sources this for the launcher, and is then told to call `serve`."""

from gdbext.gdbui.serve import serve  # noqa: F401
