from tests.structure.imports import SOURCES


def test_every_module_imports_in_every_gdb(gdbext):
    scripts = ("init.py", "__main__.py", "gdbui/serve_script.py", "runner/nested_launcher.py")
    modules = [source[: -len(".py")].replace("/", ".") for source in SOURCES if source not in scripts]
    names = [f"gdbext.{module}" for module in modules if not module.endswith("__init__")]
    done = gdbext.batch(f"python print(len([__import__(name) for name in {names}]))")
    assert done.stdout.strip() == str(len(names)), done.stderr
