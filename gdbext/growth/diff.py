"""`leak-diff`: what grew between an older core and the target."""

import os
from typing import NamedTuple, Optional, Tuple

from gdbext.base import console, units
from gdbext.base.errors import Incomplete, UsageError
from gdbext.base.problems import NOTE, Problems
from gdbext.elf.core import AT_PHDR, CoreFile, CoreMemory, undeleted
from gdbext.elf.modules import Modules
from gdbext.growth import census, findings
from gdbext.growth.census import Census
from gdbext.growth.classify import Growth
from gdbext.linux import memory_budget
from gdbext.runner import nested
from gdbext.runner.request import Request
from gdbext.snapshot import packed_cores
from gdbext.target.target import Target


class Diff(NamedTuple):
    old_core: str
    is_same_run: bool
    growth: Growth
    has_comparable_groups: bool


def compare(target: Target, old_path: str, interval: Optional[float], problems: Problems) -> Diff:
    """`interval` is the user's word for the time between."""
    with packed_cores.unpacked(old_path) as plain:
        core = CoreFile(plain.path, old_path)
        _require_same_program(core, target)
        old, new = _censuses(core, target)
    return judge(old, new, old_path, interval, problems)


def judge(old: Census, new: Census, old_path: str, interval: Optional[float], problems: Problems) -> Diff:
    is_same_run = old.is_same_run(new)
    if is_same_run and old.time_is_exact and new.time_is_exact and old.taken_at > new.taken_at:
        raise UsageError(
            f"{old_path} is the newer of the two, by {units.duration(old.taken_at - new.taken_at)}",
            "Name the older core first, and give the newer one with -c.",
        )
    elapsed = new.taken_at - old.taken_at
    growth = Growth([old, new], interval or (elapsed if is_same_run and elapsed > 0 else None))
    findings.record_flaws(old, problems, f"{old_path}: ")
    findings.record_flaws(new, problems)
    has_comparable_groups = old.has_debug_info == new.has_debug_info
    if has_comparable_groups:
        findings.record_growth(growth, problems)
        _record_caveats(growth, interval is not None, problems)
    else:
        problems.gap(
            Incomplete.code,
            f"gdb found debug info for only one of {old_path} and the target, so their groups have other names",
            "Put it where --debug-dir, or gdb's debug-file-directory, leads.",
        )
    return Diff(os.path.abspath(old_path), is_same_run, growth, has_comparable_groups)


def _require_same_program(core: CoreFile, target: Target) -> None:
    program = Modules(CoreMemory(core), core.auxv.get(AT_PHDR, 0), lambda region: []).executable
    name = os.path.basename(undeleted(core.executable or "")) or core.process_name
    theirs, ours = census.build_of(program), census.build_of(target.modules.executable)
    if theirs == ours != "" or (name in ("", target.program) and not (theirs and ours)):
        return
    if name == target.program:
        raise UsageError(
            f"{core.name} is a core of another build of {name} ({theirs}, and the target's is {ours})",
            "Take a snapshot of the new build now, and compare with that later.",
        )
    raise UsageError(
        f"{core.name} is a core of {name}, and the target is {target.program}, a different program",
        "Compare two cores of one daemon.",
    )


def _censuses(core: CoreFile, target: Target) -> Tuple[Census, Census]:
    interpreter = nested.this_gdb()
    request = _with_same_files(Request([census.COMMAND], core=core.path, gdb=interpreter[0]), target)
    both_at_once = memory_budget.fits(2 * os.stat(core.path).st_blocks * 512)
    new = None if both_at_once else census.take(target)
    with nested.NestedRun(interpreter, request) as other:
        new = new or census.take(target)
        console.progress(f"reading {core.name}")
        try:
            return census.from_record(*other.result()), new
        except (UsageError, Incomplete) as failure:
            message = failure.message.replace(core.path, core.name)
            failure.message = message if core.name in message else f"{core.name}: {message}"
            raise
        finally:
            console.progress(None)


def _with_same_files(request: Request, target: Target) -> Request:
    """So that the other gdb reads the program and libraries that this one does."""
    request = request._replace(
        debuginfod=any("debuginfod" in (module.debug_path or "") for module in target.modules),
        debug_dir=target.debugger.debug_folders(),
    )
    program = target.modules.executable
    if program and program.file:
        request = request._replace(exe=program.file.path.replace("/proc/self/", f"/proc/{os.getpid()}/", 1))
    for module in target.modules:
        found = module.file.path if module.file and module is not program else ""
        if found != module.path and found.endswith(module.path):
            return request._replace(sysroot=found[: -len(module.path)])
    return request


def _record_caveats(growth: Growth, has_interval: bool, problems: Problems) -> None:
    old, new = growth.old, growth.new
    if not old.is_same_run(new):
        message = (
            f"these are two runs of {new.program} (pids {old.pid} and {new.pid}), "
            "so what differs between them did not grow in one process"
        )
        problems.find("different-runs", NOTE, message, "For rates, compare two cores from between restarts.")
    elif not (has_interval or (old.time_is_exact and new.time_is_exact)):
        outcome = (
            "rates go by its file's time"
            if growth.seconds
            else "by its file's time the older one is not older"
        )
        problems.find(
            "time-from-file",
            NOTE,
            f"a plain core does not say when it was taken, and {outcome}",
            "If a copy changed that time, give the true gap with --interval.",
        )
