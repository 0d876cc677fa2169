"""Imports point one way, down to subfolders."""

import pytest

from tests.structure import imports
from tests.structure.imports import SOURCES

ABOVE_ANALYSES = (
    "sentry",
    "fleet",
    "report.py",
    "render",
    "views",
    "commands",
    "cli",
    "gdbui",
    "api.py",
    "init.py",
    "__main__.py",
)


def test_every_folder_is_listed_and_every_listed_one_exists():
    assert not imports.unlisted()


def test_each_folder_imports_only_what_it_may():
    assert not imports.forbidden()


def test_there_is_no_cycle_counting_imports_inside_functions():
    assert not imports.cycle()


def test_no_analysis_may_import_the_report():
    analyses = [part for part in imports.PARTS if part.partition("/")[0] not in ABOVE_ANALYSES]
    assert not [part for part in analyses if "report.py" in imports.allowed(part)]


def test_only_the_adapter_and_the_way_in_import_gdb():
    importers = [
        each for each in SOURCES if any(n.split(".")[0] == "gdb" for n in imports.names_imported(each))
    ]
    assert {source.partition("/")[0] for source in importers} == {"gdbapi", "gdbui"}


@pytest.mark.parametrize(
    ("source", "other"),
    [
        ("daemons/slurm/common/lists.py", "daemons/slurm/ctld/jobs.py"),
        ("heap/glibc/blocks.py", "heap/naming/hints.py"),
        ("stacks/frames.py", "daemons/registry.py"),
    ],
)
def test_an_import_that_climbs_is_noticed(monkeypatch, source, other):
    real = imports.imported
    monkeypatch.setattr(imports, "imported", lambda each: real(each) | ({other} if each == source else set()))
    assert imports.forbidden() == [f"{source} imports {other}"]


def test_an_import_inside_a_function_counts():
    assert "views/crash.py" in imports.imported("commands/catalogue/triage.py")
