"""The sample module in the real SEG: the faults that today's modules no longer have."""

import os

import pytest

from tests.support.samples import built, core_in, gcore
from tests.support.seg_lab import STARTED, SegLab, event


@pytest.fixture
def lab(tmp_path):
    with SegLab(tmp_path, "lsf") as made:
        yield made


@pytest.mark.parametrize(
    ("scheduler", "build", "layout"),
    [("lsf", "dwarf", "DWARF"), ("lsf", "stripped", "built in"), ("fork", "stripped", "built in")],
)
def test_healthy(system_gdbext, tmp_path, scheduler, build, layout):
    with SegLab(tmp_path, scheduler) as lab:
        lab.append(102, padding=9000)
        lab.start_sample(build).wait_until_asleep()
        result = system_gdbext("seg-check", "-p", lab.pid)
    assert not result.findings
    assert (result.summary["state"], result.summary["layout"]) == (lab.state, layout)
    assert result.summary["buffer_length_bytes"] == 12288


def test_kept_handles_are_counted_and_named(gdbext, lab):
    lab.start_sample("dwarf", "keep_handles=5000").wait_until_asleep()
    result = gdbext("seg-check", "-p", lab.pid)
    assert result.codes == {"callback-handles-pile-up"}
    pile = result.findings[0]
    assert (pile["handles"], pile["bytes"]) == (5000, 5000 * 144)
    assert pile["function"].startswith("poll_log")


def test_heap_commands_name_kept_handles(system_gdbext, lab):
    lab.start_sample("stripped", "keep_handles=5000").wait_until_asleep()
    scan = system_gdbext("leak-scan", "-p", lab.pid)
    assert scan.summary["leaked_bytes"] < 1000
    groups = system_gdbext("heap-summary", "-p", lab.pid).tables["groups"]
    assert groups[0]["name"] == "globus_l_callback_info_t"
    assert 5000 <= groups[0]["blocks"] < 5010
    owners = system_gdbext.run("heap-owners", "-p", lab.pid).stdout
    assert "globus_l_callback_handle_table" in owners


def test_full_buffer_from_a_core(system_gdbext, lab, tmp_path):
    lab.log.write_text(event("lsf", 101, padding=5000))
    lab.start_sample("stripped", "never_grow keep_handles=100").wait_until_spinning()
    result = system_gdbext("seg-check", "-c", gcore(lab.pid, tmp_path / "core"))
    assert result.codes == {"buffer-full", "callback-handles-pile-up"}
    assert result.finding("buffer-full")["valid_bytes"] == 4096


def test_a_spin_with_no_known_cause(system_gdbext, lab):
    lab.start_sample("stripped", "never_pause").wait_until_spinning()
    result = system_gdbext("seg-check", "-p", lab.pid)
    assert (result.codes, result.unchecked) == ({"spinning"}, [])


def test_length_larger_than_the_block(system_gdbext, lab):
    lab.start_sample("stripped", "false_length").wait_until_asleep()
    result = system_gdbext("seg-check", "-p", lab.pid)
    assert result.codes == {"buffer-exceeds-block"}
    assert (result.findings[0]["length_bytes"], result.findings[0]["block_bytes"]) == (8192, 4104)


def test_spin_on_a_read_error(system_gdbext, lab):
    lab.log.unlink()
    lab.log.mkdir()
    lab.start_sample("stripped", "retry_errors").wait_until_spinning()
    assert system_gdbext("seg-check", "-p", lab.pid).codes == {"spinning-on-read-error"}


def test_nothing_scheduled_with_the_state_still_found(system_gdbext, lab):
    lab.start_sample("stripped", "give_up").wait_until_asleep()
    result = system_gdbext("seg-check", "-p", lab.pid)
    assert result.codes == {"nothing-scheduled"}
    assert result.summary["state"] == lab.state


def test_a_module_that_polls_and_reads_nothing(system_gdbext, lab):
    lab.start_sample("stripped", "read_once").wait_until_asleep()
    size = lab.log.stat().st_size
    lab.append(102)
    os.utime(lab.log, (STARTED, STARTED))
    result = system_gdbext("seg-check", "-p", lab.pid)
    assert result.codes == {"log-unread"}
    assert result.findings[0]["unread_bytes"] == lab.log.stat().st_size - size


def test_crash_explain_names_the_log(system_gdbext, lab):
    lab.start(module=built("seg/stripped/libglobus_seg_lsf.so"), switches="crash").process.wait()
    result = system_gdbext("crash-explain", "-c", core_in(lab.folder))
    assert [(row["kind"], row["id"]) for row in result.tables["involved"]] == [("log", str(lab.log))]


def test_unknown_layout_is_incomplete(system_gdbext, lab):
    lab.start_sample("strange").wait_until_asleep()
    result = system_gdbext("seg-check", "-p", lab.pid)
    assert (result.status, result.unchecked_codes) == ("incomplete", {"unknown-layout"})
    assert f"{lab.state}, fits no known layout" in result.unchecked[0]["message"]
    assert "log_path" not in result.summary


def test_triage_runs_the_check(system_gdbext, lab):
    lab.start_sample("stripped", "keep_handles=50").wait_until_asleep()
    assert "callback-handles-pile-up" in system_gdbext("triage", "-p", lab.pid).codes
