"""Whether the kernel lets us trace a daemon. Nothing here stops it."""

import os
import signal
from typing import NamedTuple, Optional

from gdbext.base import locations
from gdbext.base.errors import UsageError
from gdbext.doctor.check import Check, error, note, passed, warning
from gdbext.doctor.host import Host
from gdbext.linux import procfs, syscalls
from gdbext.linux.pause import AlreadyTraced, wait_until_untraced

_CHECK = "ptrace"
_CAP_SYS_PTRACE = 1 << 19
_IN_CONTAINER = "Run gdbext on the container's host, or start the container with the right to trace."
_CONTAINER_FIX = "docker run --cap-add=SYS_PTRACE ...  # or podman"


class Rights(NamedTuple):
    is_root: bool
    has_capability: bool
    can_trace_a_child: bool
    can_trace_daemon: Optional[bool] = None  # None if no daemon was named
    owns_daemon: bool = True


def check(host: Host, pid: Optional[int]) -> Check:
    rights = Rights(
        os.geteuid() == 0,
        bool(int(procfs.status(os.getpid())["CapEff"], 16) & _CAP_SYS_PTRACE),
        _try_a_child(),
    )
    if pid:
        try:
            if procfs.tracer_of(pid) != os.getpid():  # inside gdb, we may be the tracer
                wait_until_untraced(pid)
        except AlreadyTraced as traced:
            return error(_CHECK, "already-traced", traced.message, traced.advice)
        owners = {int(uid) for uid in procfs.status(pid)["Uid"].split()}
        rights = rights._replace(can_trace_daemon=_can_open_memory(pid), owns_daemon=owners == {os.geteuid()})
    return judge(host, rights, pid)


def _try_a_child() -> bool:
    """Which shows a seccomp filter or a security module at work."""
    child = os.fork()
    if not child:
        try:
            syscalls.die_with_parent()
            signal.pause()
        finally:
            os._exit(0)
    try:
        syscalls.seize(child)
    except OSError:
        return False
    finally:
        os.kill(child, signal.SIGKILL)
        while os.WIFSTOPPED(os.waitpid(child, 0)[1]):
            pass
    return True


def _can_open_memory(pid: int) -> bool:
    """The kernel asks the same rights for this as for tracing."""
    try:
        procfs.read(procfs.live_thread(pid), "mem", 0)
    except UsageError:
        return False
    return True


def judge(host: Host, rights: Rights, pid: Optional[int]) -> Check:
    scope = int(host.sysctl("kernel.yama.ptrace_scope") or 0)
    again = f"sudo {locations.launcher()} doctor" + (f" -p {pid}" if pid else "")
    if scope >= 3:
        advice = "Only a reboot lowers it. Cores can still be read. For the next boot, find where it is set."
        fix = "grep -r ptrace_scope /etc/sysctl.conf /etc/sysctl.d /usr/lib/sysctl.d"
        return error(_CHECK, "ptrace-yama", "Yama forbids all tracing (ptrace_scope is 3)", advice, fix)
    if host.text("/sys/fs/selinux/booleans/deny_ptrace").startswith("1") and not rights.can_trace_a_child:
        fix = host.as_root("setsebool deny_ptrace off")
        return error(
            _CHECK, "ptrace-selinux", "SELinux forbids tracing", "Allow it until the next boot.", fix
        )
    if not rights.can_trace_a_child and (scope < 2 or rights.has_capability):
        message = "the ptrace call is blocked, by a seccomp filter or a security module"
        if host.is_container:
            return error(_CHECK, "ptrace-container", message, _IN_CONTAINER, _CONTAINER_FIX)
        return error(_CHECK, "ptrace-blocked", message, "Run gdbext from a plain root login.", again)
    if rights.can_trace_daemon:
        return passed(_CHECK, f"process {pid} can be traced")
    if rights.has_capability and not pid:
        return passed(_CHECK, "any process can be traced")
    return _judge_limited(host, rights, pid, scope, again)


def _judge_limited(host: Host, rights: Rights, pid: Optional[int], scope: int, again: str) -> Check:
    failed = error if pid else warning
    whom = f"process {pid}" if pid else "a daemon"
    if rights.has_capability:
        message = f"a security module or a user namespace forbids tracing {whom}"
        return failed(
            _CHECK,
            "ptrace-blocked",
            message,
            "Run gdbext on the host. The kernel's log may say why.",
            "dmesg | tail",
        )
    if rights.is_root:
        message = f"root lacks CAP_SYS_PTRACE here, which tracing {whom} needs"
        return failed(_CHECK, "ptrace-container", message, _IN_CONTAINER, _CONTAINER_FIX)
    if scope and rights.owns_daemon:
        message = f"Yama lets only root trace {whom} (ptrace_scope is {scope})"
        advice = (
            f"Run gdbext as root, or lower that with `{host.as_root('sysctl kernel.yama.ptrace_scope=0')}`."
        )
        return failed(_CHECK, "ptrace-yama", message, advice, again)
    if not pid:
        return note(
            _CHECK, "ptrace-not-root", "only your own processes can be traced", "Run it as root.", again
        )
    why = "is marked undumpable" if rights.owns_daemon else "belongs to another user"
    return failed(_CHECK, "ptrace-not-root", f"{whom} {why}", "Run gdbext as root.", again)
