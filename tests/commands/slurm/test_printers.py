"""Plain `print` and `bt` show Slurm's pointers readably."""

import re

import pytest

from tests.support.samples import built

JOB = "(struct job_record *)job_list->head->data"


def printed(gdbext, sample, *commands):
    done = gdbext.batch(*commands, target=("-p", sample.pid))
    assert "Python" not in done.stderr, done.stderr
    return re.findall(r"^\$\d+ = (?:\(.*?\) )?0x[0-9a-f]+ ?(.*)", done.stdout, re.MULTILINE)


@pytest.mark.parametrize("release", ["2.2.4", "14.03.5"])
def test_bitmaps_lists_jobs_and_nodes(gdbext, controller, release):
    values = ("job_list", JOB, f"({JOB})->node_bitmap", "&node_record_table_ptr[0]", "(bitstr_t *)8")
    jobs, job, bitmap, node, wild = printed(gdbext, controller(release), *(f"print {v}" for v in values))
    assert jobs.startswith("<list of 6 elements, freed by ")
    assert re.fullmatch(r'<job 101 ".+" RUNNING on n\[1-2\]>', job)
    assert (bitmap, node, wild) == ("<bitmap [0-1] of 16>", "<node n1 ALLOCATED>", "<unreadable>")


def test_a_backtrace_names_the_job(gdbext, controller):
    run = ("break deallocate_nodes", "run </dev/null", "bt")
    assert "<job 104 " in gdbext.batch(*run, target=[built("slurm-14.03.5/slurmctld")]).stdout


def test_they_can_be_disabled_one_by_one_or_together(gdbext, controller):
    both = ("print job_list", "print idle_node_bitmap")
    commands = (
        "disable pretty-printer global gdbext;slurm-list",
        *both,
        "disable pretty-printer global gdbext",
        *both,
    )
    assert [bool(text) for text in printed(gdbext, controller("14.03.5"), *commands)] == [
        False,
        True,
        False,
        False,
    ]


def test_they_are_bounded_on_damaged_and_huge_values(gdbext, controller):
    sample = controller("14.03.5", "nodes=20000", "cycle", "hostile_name")
    stripes = (
        "python for word in range(2, 300): gdb.execute('set var idle_node_bitmap[%d] = 0x55555555' % word)"
    )
    texts = printed(gdbext, sample, stripes, "print job_list", "print idle_node_bitmap", f"print {JOB}")
    assert len(texts) == 3
    assert all(len(text) < 200 and text.isprintable() for text in texts)
