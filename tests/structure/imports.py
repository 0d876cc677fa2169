"""The imports of gdbext/, those inside functions too, and which of them are allowed."""

import ast
import functools
import graphlib

from tests.support.tools import ROOT

SLURM = "daemons/slurm"
PRODUCTS = (SLURM, "daemons/seg", "daemons/torque", "daemons/condor")
VIEWS = ("condor", "growth", "hang", "heap", "seg", "slurm", "ticket", "torque")
# A part is a folder, less its subfolders, or one file. It may import those named, and whatever they may.
PARTS = {
    "__init__.py": (),
    "base": ("__init__.py",),
    "arch": ("base",),
    "cdata": ("arch",),
    "elf": ("cdata",),
    "linux": ("elf",),
    "snapshot": ("linux",),
    "target": ("snapshot",),
    "profiles": ("target",),
    "control": ("target",),
    "gdbapi": ("control",),
    "runner": ("control",),
    "libc": ("target",),
    "stacks": ("libc",),
    "dataflow": ("stacks",),
    "waits": ("dataflow",),
    "heap/kernel": ("linux",),
    "heap/glibc": ("heap/kernel", "stacks"),
    "heap/naming": ("heap/glibc",),
    "heap/reach": ("heap/naming",),
    "heap": ("heap/reach",),
    "heap/queries": ("heap",),
    "resources": ("heap/queries",),
    "daemons": ("heap/queries", "waits", "control", "profiles"),
    "daemons/seg": ("daemons",),
    "daemons/torque": ("daemons",),
    "daemons/condor": ("daemons",),
    f"{SLURM}/common": ("daemons",),
    f"{SLURM}/common/heap": (f"{SLURM}/common",),
    f"{SLURM}/common/insight": (f"{SLURM}/common",),
    f"{SLURM}/common/daemon.py": (f"{SLURM}/common/heap",),
    f"{SLURM}/others": (f"{SLURM}/common/daemon.py", f"{SLURM}/common/insight"),
    f"{SLURM}/ctld": (f"{SLURM}/common/heap",),
    f"{SLURM}/ctld/diag": (f"{SLURM}/ctld", f"{SLURM}/common/insight"),
    f"{SLURM}/ctld/limits": (f"{SLURM}/ctld",),
    f"{SLURM}/ctld/checks": (f"{SLURM}/ctld/limits",),
    f"{SLURM}/ctld/gres_leaks": (f"{SLURM}/ctld",),
    f"{SLURM}/ctld/guard": (f"{SLURM}/ctld",),
    f"{SLURM}/ctld/insight": (f"{SLURM}/ctld/diag",),
    f"{SLURM}/ctld/daemon.py": (
        f"{SLURM}/common/daemon.py",
        *(f"{SLURM}/ctld/{name}" for name in ("checks", "gres_leaks", "insight")),
    ),
    SLURM: (f"{SLURM}/ctld/daemon.py", f"{SLURM}/ctld/guard", f"{SLURM}/others"),
    "daemons/registry.py": PRODUCTS,
    "triage": ("daemons/registry.py",),
    "triage/crash": ("triage",),
    "triage/hang": ("triage",),
    "triage/ticket": ("triage/crash", "triage/hang"),
    "growth": ("daemons/registry.py", "resources", "runner"),
    "tracing": ("triage",),
    "tracing/probes": ("tracing",),
    "tracing/trace.py": ("tracing/probes",),
    "doctor": ("tracing/probes", "runner"),
    "report.py": ("base",),
    "render": ("report.py",),
    **{f"views/{name}": ("views",) for name in VIEWS},
    "views": ("report.py", "triage/ticket", "growth", "tracing/trace.py", "doctor"),
    **{f"views/{name}": ("views/heap",) for name in ("condor", "growth", "seg", "torque")},
    "views/slurm": ("views/heap", "views/hang"),
    "views/daemons.py": tuple(f"views/{name}" for name in ("condor", "seg", "slurm", "torque")),
    "views/ticket": ("views/daemons.py", "views/hang"),
    "sentry": ("render", "views"),
    "fleet": ("render", "daemons/slurm/common"),
    "views/sentry.py": ("sentry",),
    "views/fleet.py": ("fleet", "views"),
    "commands": ("views/sentry.py", "views/fleet.py", "views/ticket", "views/growth"),
    "commands/reference": ("commands",),
    "commands/catalogue": ("commands/reference",),
    "cli": ("commands/catalogue",),
    "gdbui": ("commands/catalogue", "gdbapi"),
    "__main__.py": ("cli",),
    "fleet/on_node.py": ("cli",),
    "api.py": ("gdbui",),
    "init.py": ("gdbui",),
}
SOURCES = sorted(str(path.relative_to(ROOT / "gdbext")) for path in (ROOT / "gdbext").rglob("*.py"))


def part_of(source):
    return source if source in PARTS else source.rpartition("/")[0] or source


@functools.cache
def allowed(part):
    return {part}.union(*map(allowed, PARTS[part]))


@functools.cache
def tree(source):
    return ast.parse((ROOT / "gdbext" / source).read_text())


def names_imported(source):
    """Dotted, with what is taken from a module as the last word."""
    for node in ast.walk(tree(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{source} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@functools.cache
def imported(source):
    found = set()
    for first, *words in (name.split(".") for name in names_imported(source)):
        stems = ["/".join(words[:length]) for length in range(len(words), -1, -1)] * (first == "gdbext")
        paths = (path.lstrip("/") for stem in stems for path in (f"{stem}.py", f"{stem}/__init__.py"))
        found.update([path for path in paths if path in SOURCES][:1])
    return found - {source}


def unlisted():
    return sorted({part_of(source) for source in SOURCES} ^ PARTS.keys())


def forbidden():
    return [
        f"{source} imports {other}"
        for source in SOURCES
        for other in sorted(imported(source))
        if part_of(source) in PARTS and part_of(other) not in allowed(part_of(source))
    ]


def cycle():
    try:
        graphlib.TopologicalSorter({source: imported(source) for source in SOURCES}).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []
