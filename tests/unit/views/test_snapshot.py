"""`snapshot`, on a result built by hand."""

from types import SimpleNamespace

from gdbext.linux.liveness import Liveness
from gdbext.report import Report
from gdbext.snapshot.capture import Taken
from gdbext.snapshot.note import CarriedFile, SnapshotNote
from gdbext.snapshot.store import Stored
from gdbext.views import snapshot


def shown(files=(), stuck=(), had_to_stream=False):
    note = SnapshotNote(1, "gdbext", False, 0.02, SimpleNamespace(rss_bytes=9000), stuck, files)
    report = Report("snapshot")
    snapshot.show(
        Stored("core", Taken(note, "ram", 8000, 2, 0), 20, 10, had_to_stream, Liveness(7, "", [])), report
    )
    return report


def test_a_whole_snapshot_has_no_notes():
    report = shown()
    assert (report.summary["disk_bytes"], report.target["pause_seconds"], report.problems.findings) == (
        10,
        0.02,
        [],
    )
    assert report.blocks[0].text.endswith("It runs on.")


def test_what_it_lacks_is_noted():
    report = shown([CarriedFile("/lib/x.so", "rebuilt", 0, 0, 5)], [8], had_to_stream=True)
    assert [each.code for each in report.problems.findings] == [
        "streamed",
        "thread-in-kernel",
        "library-rebuilt",
    ]
    assert report.tables["carried_files"].rows == [{"path": "/lib/x.so", "kind": "rebuilt", "size_bytes": 5}]
