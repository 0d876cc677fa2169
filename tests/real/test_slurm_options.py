"""The options of squeue and sinfo, as people type them, against those clients on a real slurmctld."""

import re

import pytest

from tests.support.profiles import BUILDS
from tests.support.slurm_lab import SlurmLab
from tests.support.tools import wait_for

SETTINGS = (
    "Licenses=matlab:5,ansys:2,mat:1",
    "NodeName=f[1-2] NodeAddr=127.0.0.1,127.0.0.1 State=FUTURE",
    "PartitionName=later Nodes=f[1-2],n1",
)


@pytest.fixture(scope="module", params=BUILDS)
def lab(request, tmp_path_factory):
    with SlurmLab(tmp_path_factory.mktemp("lab"), request.param, settings=SETTINGS) as lab:
        reservation = "ReservationName=course users=root start=now+1day duration=60 nodes=n[9-10]"
        lab.run("scontrol", "create", "reservation", *reservation.split())
        lab.per_gpu = [lab.submit("--gres=gpu:1", "--mem-per-gpu=700", *more) for more in ([], ["--hold"])]
        lab.licensed = lab.submit("-L", "matlab:2,ansys", "-t", "300")
        lab.submit("-L", "matlab", "-t", "100", "--hold")
        lab.submit("-L", "mat", "-t", "400", "--hold")
        lab.submit("--hold", "--uid=nobody", "-D", "/")
        lab.reserved = lab.submit("--reservation=course", "-t", "30")
        lab.stepped = lab.submit("-p", "live", "-t", "200", script=f"{lab.build.clients}/srun sleep 900")
        wait_for(lambda: f"{lab.stepped}.0" in lab.run("squeue", "-s"), "the step")
        wait_for(lambda: len(lab.run("squeue", "-ht", "R,CF").splitlines()) == 3, "the jobs to start")
        wait_for(lambda: not re.search("(alloc|mix)~", lab.run("sinfo", "-ho", "%t")), "nodes to power up")
        yield lab


@pytest.fixture(scope="module")
def ours(core, system_gdbext):
    """Runs a line on a core of the controller."""
    return lambda line: system_gdbext.run(*line.split(), "-c", core)


def first_words(text):
    return [line.split()[0] for line in text.splitlines()]


@pytest.mark.parametrize("line", ["--me", "-R course", "-L matlab", "-L mat", "-L ansys,mat", "--steps"])
def test_the_bare_rows_are_those_of_squeue(lab, ours, line):
    done, theirs = ours(f"slurm-jobs --noheader {line}"), lab.run("squeue", "-ho", "%i", *line.split())
    assert sorted(first_words(done.stdout)) == sorted(theirs.split()) != []
    assert (done.returncode, done.stderr) == (0, "")


def test_licenses_are_taken_as_scontrol_prints_them(lab, ours):
    printed = re.search(r"Licenses=\S+", lab.run("scontrol", "show", "job", lab.licensed))[0]
    done = ours(f"slurm-jobs --noheader -L {printed}")
    assert first_words(done.stdout) == lab.run("squeue", "-ho", "%i", "-S", "i", "-L", "matlab,ansys").split()


def test_the_order_by_time_left_is_that_of_squeue(lab, ours):
    theirs = [line.split() for line in lab.run("squeue", "-ho", "%i %L", "-S", "L").splitlines()]
    limited = [job for job, left in theirs if left != "UNLIMITED"]
    assert first_words(ours(f"slurm-jobs --noheader -S L --limit {len(limited)}").stdout) == limited
    assert len(limited) == 5


def test_with_bare_rows_a_mistyped_name_is_told_on_stderr(ours):
    done = ours("slurm-jobs --noheader -L matlb")
    assert done.stdout == "" and "Did you mean matlab?" in done.stderr


def test_a_job_says_what_it_asks_for(lab, ours):
    for job in lab.per_gpu:
        assert re.search(r"MemPerTres=\S*gpu[:=]700", lab.run("scontrol", "show", "job", job))
        assert re.search(r"memory +700 MB a GPU\n", ours(f"slurm-jobs {job}").stdout)
    said = ours(f"slurm-jobs {lab.licensed} {lab.reserved}").stdout
    assert re.search(r"licenses +matlab:2,ansys\S*\n", said) and re.search(r"reservation +course\n", said)
    assert "a GPU" not in said


@pytest.mark.parametrize("command", ["slurm-jobs", "slurm-gres"])
def test_a_step_that_the_job_lacks_is_noted(lab, ours, command):
    job, steps = lab.stepped, lab.run("squeue", "-hs", "-o", "%i")
    assert "not-found" not in ours(f"{command} {steps} {job}.BATCH {job}.00").stdout
    assert f"holds no step {job}.7 [not-found]" in ours(f"{command} {job}.0 {job}.7").stdout


@pytest.mark.parametrize("line", ["", "--dead", "--responding", "-d -r"])
def test_the_folded_rows_are_those_of_sinfo(lab, ours, line):
    rows = [row.split() for row in ours(f"slurm-nodes --fold --noheader {line}").stdout.splitlines()]
    theirs = [row.split() for row in lab.run("sinfo", "-ho", "%R %D %T %N", *line.split()).splitlines()]
    assert sorted(rows) == sorted(row for row in theirs if row[1] != "0")
    assert bool(rows) == (line != "-d -r")


def test_future_nodes_are_counted_when_folded_and_shown_when_asked_for(ours):
    assert "2 FUTURE nodes are left out" in ours("slurm-nodes --fold").stdout
    for line in ("--state future", "f[1-2]"):
        assert ours(f"slurm-nodes --fold --noheader {line}").stdout.split() == [
            "later",
            "2",
            "future",
            "f[1-2]",
        ]


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("slurm-jobs -o%i", "--json has every field"),
        ("slurm-jobs --Format=JobID", "--json has every field"),
        ("slurm-jobs --start", "`slurm-jobs ID`"),
        ("slurm-nodes -Nl", "each node has a row"),
        ("slurm-nodes --summarize", "--fold"),
        ("slurm-nodes --foldd", "Did you mean --fold?"),
    ],
)
def test_an_option_that_we_lack_is_refused_with_ours(system_gdbext, line, advice):
    done = system_gdbext.run(*line.split(), "-c", "core")
    assert (done.returncode, done.stdout) == (2, "") and advice in done.stderr
