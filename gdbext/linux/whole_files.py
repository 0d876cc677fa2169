"""Private files that appear whole or not at all."""

import contextlib
import os

from gdbext.base import disk_reserve
from gdbext.linux import syscalls

PARTIAL = ".gdbext-*.partial"


class Unfinished:
    """A file in a folder that has no name until it is given one, and is gone if it gets none. Raises OSError."""

    def __init__(self, folder: str, mode: int = 0o600) -> None:
        self._partial = os.path.join(folder, PARTIAL.replace("*", os.urandom(6).hex()))
        try:
            descriptor = os.open(folder or ".", syscalls.O_TMPFILE | os.O_RDWR, mode)
        except OSError:  # NFS and Lustre have no files without a name
            descriptor = os.open(self._partial, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode)
        self.file = open(descriptor, "r+b", buffering=0)  # noqa: SIM115

    def __enter__(self) -> "Unfinished":
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()
        with contextlib.suppress(OSError):
            os.unlink(self._partial)

    def sync(self) -> None:
        """Some file systems say only now that they are full."""
        os.fdatasync(self.file.fileno())

    def name(self, path: str) -> None:
        if not os.path.lexists(self._partial):
            # Only with a folder's descriptor does Python ask the kernel to follow the link.
            descriptors = os.open("/proc/self/fd", os.O_RDONLY)
            try:
                first = self._partial if os.path.lexists(path) else path
                os.link(str(self.file.fileno()), first, src_dir_fd=descriptors)
            finally:
                os.close(descriptors)
        if os.path.lexists(self._partial):
            os.rename(self._partial, path)


def write(path: str, text: str, mode: int = 0o600, is_durable: bool = True) -> None:
    data, folder = text.encode("utf-8", "backslashreplace"), os.path.dirname(path)
    disk_reserve.require(folder or ".", len(data))
    with Unfinished(folder, mode) as unfinished:
        os.fchmod(unfinished.file.fileno(), mode)  # whatever the umask
        with open(unfinished.file.fileno(), "wb", closefd=False) as buffered:
            buffered.write(data)
        if is_durable:
            unfinished.sync()
        unfinished.name(path)
