"""The loader: `source /path/to/gdbext/init.py` in gdb. Safe to source again."""


def _load_gdbext(loader_path: str) -> None:
    # gdb runs this file in a namespace that every script shares, so nothing is left at top level.
    import importlib.util
    import os
    import sys

    if "gdbext" not in sys.modules:
        package = os.path.dirname(os.path.realpath(os.path.expanduser(loader_path)))
        # By location, not through sys.path: our parent may be another Python's site-packages.
        spec = importlib.util.spec_from_file_location("gdbext", os.path.join(package, "__init__.py"))
        assert spec and spec.loader
        sys.modules["gdbext"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["gdbext"])

    from gdbext.gdbui import register

    register.register()


# Not __file__: when another script sources this one, that is still the other's.
_load_gdbext(_load_gdbext.__code__.co_filename)
del _load_gdbext
