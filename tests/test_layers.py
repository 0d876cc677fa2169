"""Imports point one way, and only the adapter and the registration know gdb."""

import ast

from tests.support.tools import ROOT

# Each may import those after it. Modules at the package's top level are shared by all.
LAYERS = ["cli", "commands", "doctor", "render", "triage", "growth", "daemons", "heap", "target"]
ENTRY_POINTS = {"init.py", "__main__.py", "api.py"}
SOURCES = sorted(path.relative_to(ROOT / "gdbext") for path in (ROOT / "gdbext").rglob("*.py"))


def imports(source):
    for node in ast.walk(ast.parse((ROOT / "gdbext" / source).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{source} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_down():
    upward = []
    for source in SOURCES:
        if str(source) not in ENTRY_POINTS:
            rank = LAYERS.index(source.parts[0]) if len(source.parts) > 1 else len(LAYERS)
            above = [["gdbext", layer] for layer in LAYERS[:rank]]
            upward += [(source, name) for name in imports(source) if name[:2] in above]
    assert not upward


def test_only_the_adapter_and_the_registration_import_gdb():
    importers = {source for source in SOURCES if any(name[0] == "gdb" for name in imports(source))}
    outside_adapter = {str(source) for source in importers if source.parts[:2] != ("target", "gdbapi")}
    assert outside_adapter <= {"commands/in_gdb.py", "commands/printers.py"}


def test_every_module_imports_in_every_gdb(gdbext):
    modules = [
        ".".join(source.with_suffix("").parts) for source in SOURCES if not source.name.startswith("_")
    ]
    names = [f"gdbext.{module}" for module in modules if module != "init"]
    done = gdbext.batch(f"python print(len([__import__(name) for name in {names}]))")
    assert done.stdout.strip() == str(len(names)), done.stderr
