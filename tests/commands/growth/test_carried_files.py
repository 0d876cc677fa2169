"""Daemons whose files this host does not have at their paths."""

import json
import mmap
import os
import shutil
from pathlib import Path

import pytest

from gdbext.elf.reader import Elf
from gdbext.linux import procfs
from gdbext.snapshot import embedded_files, library_from_memory
from tests.support.launcher import Result
from tests.support.processes import children_of, status_field
from tests.support.samples import Sample
from tests.support.subject import install, subject

_LOOK = (
    "python import json; from gdbext.gdbapi.session import SESSION; target = SESSION.target(); "
    "threads = target.debugger.threads(); print(json.dumps({"
    "'stack': [frame.function for frame in threads[1].frames()], "
    "'tids': [thread.tid for thread in threads], 'known_tids': [thread.tid for thread in target.facts.threads], "
    "'counter': target.memory.word(target.symbol('library_counter').address), "
    "'marker': target.memory.word(target.evaluate('marker').address), "
    "'mismatched': [module.path for module in target.modules if module.wrong_file]}))"
)


def look_inside(gdbext, core, *program):
    done = gdbext.batch(_LOOK, target=(*program, "-c", core))
    assert done.stdout.endswith("}\n"), done.stderr
    seen = json.loads(done.stdout.splitlines()[-1])
    assert (seen["counter"], seen["marker"], seen["mismatched"]) == (42, 1234567, [])
    assert seen["stack"][seen["stack"].index("wait_in_library") + 1] == "parked"
    assert seen["tids"] == seen["known_tids"]
    return seen


def carried(result):
    return {os.path.basename(row["path"]): row["kind"] for row in result.tables["carried_files"]}


def test_a_daemon_with_its_files_in_place_needs_none_carried(system_gdbext, tmp_path):
    with subject() as sample:
        result = system_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
    assert carried(result) == {}
    assert "library-rebuilt" not in [finding["code"] for finding in result.findings]


@pytest.mark.parametrize("build", ["64", "32"])
def test_after_an_upgrade(gdbext, tmp_path, build):
    program = install(tmp_path / "sbin é", build)
    with Sample(program) as sample:
        install(program.parent, "upgraded")
        result = gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "core")
    assert carried(result).keys() == {"subject", "libparked.so"}
    look_inside(gdbext, tmp_path / "core", *([program] if build == "64" else []))


def test_after_an_upgrade_without_root(gdbext, ordinary_user):
    program, core = install(ordinary_user.home / "sbin"), ordinary_user.home / "core"
    with Sample(program, **ordinary_user.popen) as sample:
        install(program.parent, "upgraded")
        result = Result(ordinary_user.gdbext("snapshot", "--json", "-p", sample.pid, "-o", core))
    assert carried(result) == {"subject": "original", "libparked.so": "rebuilt"}
    assert str(program.with_name("libparked.so")) in result.finding("library-rebuilt")["message"]
    assert result.status == "clean"
    look_inside(gdbext, core)


@pytest.mark.parametrize("build", ["64", "32"])
def test_libc_rebuilt_from_memory_has_its_symbols_and_unwind_table(build):
    with subject(build=build) as sample:
        first = next(region for region in procfs.regions(sample.pid) if "/libc." in region.path)
        original = Elf.open(first.path)
        rebuilt = Elf(
            library_from_memory.rebuild(procfs.ProcessMemory(sample.pid), first.start, original), "rebuilt"
        )
    assert set(rebuilt.symbols()) == set(original.symbols())
    assert rebuilt.build_id() == original.build_id()
    unwinding = [file.contents(file.section(".eh_frame")) for file in (rebuilt, original)]
    assert unwinding[0] + bytes(4) == unwinding[1]


def test_in_a_container(gdbext, tmp_path, namespaces):
    """Its files are at paths where the host has other ones, its debug info is apart, and its pid is 1."""
    image, place = install(tmp_path / "image").parent, install(tmp_path / "sbin", "upgraded").parent
    script = """cd "$0" && objcopy --only-keep-debug subject subject.debug &&
        objcopy --strip-all --add-gnu-debuglink=subject.debug subject && mount --bind . "$1" && exec "$1/subject" """
    unshare = ["--mount", "--pid", "--kill-child", "sh", "-c", script, image, place]
    with Sample(Path(shutil.which("unshare")), *unshare) as container:
        (pid,) = children_of(container.pid)
        assert status_field(pid, "Name") == "subject"
        result = gdbext("snapshot", "-p", pid, "-o", tmp_path / "core")
    shutil.rmtree(image)
    assert sorted(row["kind"] for row in result.tables["carried_files"]) == ["debug", "original", "original"]
    assert look_inside(gdbext, tmp_path / "core")["tids"][0] == 1


def test_attaching_after_an_upgrade_without_root(ordinary_user):
    program = install(ordinary_user.home / "sbin")
    with Sample(program, **ordinary_user.popen) as sample:
        install(program.parent, "upgraded")
        done = ordinary_user.gdbext("hang-explain", "--json", "--attach", "--no-watch", "-p", sample.pid)
    result = Result(done)
    stacks = [[frame["function"] for frame in row["frames"]] for row in result.tables["stacks"]]
    assert ["wait_in_library", "parked"] in [stack[1:3] for stack in stacks]
    assert [each["path"] for each in result.finding("files-absent")["files"]] == [
        str(program.with_name("libparked.so"))
    ]


def test_spares_give_way_when_there_is_no_room_for_them():
    def cargo(kind, pages, is_spare=True):
        return embedded_files.Cargo(None, kind, bytes(pages * mmap.PAGESIZE), is_spare)

    needed, debug, program, large = (
        cargo("rebuilt", 9, False),
        cargo("debug", 2),
        cargo("original", 2),
        cargo("original", 4),
    )
    assert embedded_files.within([needed, debug, program, large], 3 * mmap.PAGESIZE) == (
        [needed, program],
        [large, debug],
    )
    assert embedded_files.within([needed, debug, program], None) == ([needed, program, debug], [])
