"""What a harmless stall may not account for."""

import collections
from types import SimpleNamespace

import pytest

from gdbext.daemons.slurm.ctld.diag import accounting
from gdbext.daemons.slurm.ctld.diag.gauges import Reading
from gdbext.daemons.slurm.others import slurmd
from gdbext.waits.failures import Failure
from gdbext.waits.inquiry import Scene
from tests.unit.triage.hang.threads import RUNS, by_tid, thread, watched


@pytest.mark.parametrize(("duty", "claimed"), [("", {1}), ("serving an RPC", set())])
def test_a_request_that_cannot_reach_slurmdbd_is_not_covered_by_a_note(duty, claimed):
    trying = thread(1, RUNS)
    trying.duty = duty
    trying.places = [trying.own_place._replace(module="accounting_storage_slurmdbd.so")]
    progress = watched()._replace(failures={1: Failure("connect", 111, None, "", 5)})
    backlog = accounting.Backlog(collections.Counter(), None, 10_000, False, False, "db:6819")
    looks = [Reading(0, {}, {}, 0, 0, 0, 0, 0, None)]
    (stall,) = accounting.stalls(backlog, looks, set(), Scene(by_tid(trying), None, progress), str)
    assert (stall.severity, stall.tids, stall.is_stuck) == ("note", claimed, None)


@pytest.mark.parametrize(("progress", "claimed"), [(None, []), (watched(), [{1}])])
def test_only_watching_accounts_for_a_thread_that_runs_while_it_ends_a_job(progress, claimed):
    ending = thread(1, RUNS)
    ending.has_nap_in_loop = True
    process = SimpleNamespace(target=SimpleNamespace(facts=None), has_variable=lambda _: False)
    stalls = slurmd._Steps(process, {1: 42}).stalls(Scene(by_tid(ending), None, progress))
    assert [each.tids for each in stalls] == claimed
