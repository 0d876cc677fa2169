"""Our views of a real, loaded slurmctld against what its own clients say."""

import ctypes
import json
import operator
import os
import re
import time

import pytest

from gdbext.daemons.slurm.common import hostlist
from gdbext.daemons.slurm.common.reasons import word_for
from tests.support.launcher import records
from tests.support.profiles import BUILDS, ONLY_WITH_DWARF
from tests.support.slurm_lab import HOST, STRIPPED, SlurmLab
from tests.support.tools import wait_for


@pytest.fixture(scope="module", params=BUILDS)
def lab(request, tmp_path_factory):
    with SlurmLab(tmp_path_factory.mktemp("lab"), request.param) as lab:
        load(lab)
        yield lab


def load(lab):
    """GPU jobs, arrays, steps, and suspended, finished and waiting jobs, in a state that stays put."""
    lab.wait_until(lab.submit("-p", "live", "-J", "fails", script="exit 3"), "FAILED")
    srun = f"{lab.build.clients}/srun"
    lab.stepped = lab.submit("-p", "live", "-n2", "--gres=gpu:3", script=f"{srun} -n1 --gres=gpu:2 sleep 900")
    suspended = lab.submit("-p", "live", "-n2", "--gres=gpu:1")
    lab.submit("-N3", "-n7", "--gres=gpu:a100:2", "--mem=1500")
    lab.submit("-w", "n[5,7]", "--exclusive", "-t", "600")
    lab.submit("-J", b"caf\xc3\xa9 \x1b[31m\xff", "-A", "physics", "-c3", "--gres=gpu:1")
    lab.submit("--array=1-20%3", "--gres=gpu:1")
    lab.submit("--hold", "-N2", "--gres=gpu:4")
    lab.submit("--hold", "--array=1-99:7", "-t", "90", "--mem-per-cpu=300", "-A", "optics")
    for shape in ("-n20", "-n9 -c3", "-n20 --ntasks-per-node=6", "-n40 --ntasks-per-core=1"):
        lab.submit("--hold", *shape.split())
    lab.het = lab.submit("--hold", "-n1", ":", "--hold", "-n2")
    lab.submit(f"--dependency=afterok:{suspended}")
    lab.run("scancel", lab.submit("--begin=now+1day"))
    lab.wait_until(suspended, "RUNNING")
    wait_for(lambda: f"{lab.stepped}.0" in lab.run("squeue", "-s"), "the step")
    wait_for(lambda: len(lab.run("squeue", "-h", "-t", "R,CF").splitlines()) == 8, "the jobs to start")
    wait_for(lambda: "None" not in lab.run("squeue", "-h", "-t", "PD", "-o", "%r"), "the scheduler's reasons")
    lab.run("scontrol", "suspend", suspended)
    lab.run("scontrol", "update", "nodename=n16", "state=drain", "reason=bad fan")
    lab.run("scontrol", "update", "nodename=n15", "state=down", "reason=dead")
    lab.run("scontrol", "update", f"nodename={HOST}", "state=drain", "reason=bad fan")
    wait_for(lambda: not re.search("(alloc|mix)~", lab.run("sinfo", "-ho", "%t")), "the nodes to power up")


def fields(text):
    return [tuple(line.split("|")) for line in text.split("\n") if line]


@pytest.mark.parametrize("way", ["snapshot", "attached", "core"])
def test_jobs_match_squeue(gdbext, lab, core, way):
    target = {"snapshot": ("-p", lab.pid), "attached": ("-p", lab.pid, "--attach"), "core": ("-c", core)}[way]
    result = gdbext("slurm-jobs", *target)
    keys = ("job_id", "shown_id", "shown_state", "partition", "name", "user", "node_count", "cpus", "nodes")
    ours = [(*(str(row[key]) for key in keys), row["reason"] or "None") for row in result.tables["jobs"]]
    theirs = fields(lab.run("squeue", "-h", "-t", "all", "-o", "%A|%i|%T|%P|%j|%u|%D|%C|%N|%r"))
    assert sorted(ours) == sorted(theirs)
    assert result.status == "clean"


def ask(gdbext, lab, core, lines):
    """The records of many commands, from one gdb."""
    done = gdbext.batch(*(f"{line} --json" for line in lines), target=(lab.build.controller, core))
    assert len(records(done.stdout)) == len(lines), done.stderr
    return records(done.stdout)


def test_why_it_waits_and_how_it_ended_match_scontrol(system_gdbext, lab):
    rows = {row["job_id"]: row for row in system_gdbext("slurm-jobs", "-p", lab.pid).tables["jobs"]}

    def clock(epoch):
        return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(epoch)) if epoch else "Unknown"

    def seconds(text):
        days, _, rest = text.rpartition("-")
        return (
            None
            if text == "UNLIMITED"
            else int(days or 0) * 86400 + sum(map(operator.mul, map(int, rest.split(":")), (3600, 60, 1)))
        )

    for line in lab.run("scontrol", "-o", "show", "job").splitlines():
        said = dict(re.findall(r"(\w+)=(\S*)", line))
        row = rows[int(said["JobId"])]
        memory = f"MinMemory{row['memory_per'].replace('cpu', 'CPU').replace('node', 'Node')}"
        assert (row["priority"], row["dependency"] or "(null)") == (int(said["Priority"]), said["Dependency"])
        assert (clock(row["submitted_at"]), clock(row["begins_at"])) == (
            said["SubmitTime"],
            said["EligibleTime"],
        )
        assert (row["work_dir"], row["time_limit_seconds"]) == (said["WorkDir"], seconds(said["TimeLimit"]))
        assert f"{row['memory_mb']}M" == said[memory]
        assert f"{row['exit_code'] or 0}:{row['exit_signal'] or 0}" == said["ExitCode"]
        assert (row["time_used_seconds"] or 0) == pytest.approx(seconds(said["RunTime"]), abs=20)
        assert not row["ends_at"] or clock(row["ends_at"]) == said["EndTime"]
    assert {row["name"] for row in rows.values() if row["exit_code"] == 3 and row["ends_at"]} == {"fails"}
    assert any(row["ends_at"] for row in rows.values() if row["state"] == "RUNNING")


def test_filters_and_orders_match_squeue(system_gdbext, lab, core):
    filters = [
        *(
            "-t R",
            "-t cf",
            "-t PD,S",
            "-t RH,cancelled",
            "-t all -A physics,optics",
            "-t all -n fails",
            "-t R,CF -w n[5-6]",
            "-t all -n FAILS",
            f"-t all -w {HOST}",
            f"-t F -w {HOST}",
        ),
        *(
            "-t all -u root",
            "-t all -u nobody",
            "-t all --partition live",
            "-t all -S -D,A",
            "-t all -S V,-A",
        ),
    ]
    for line, record in zip(
        filters, ask(system_gdbext, lab, core, [f"slurm-jobs {line}" for line in filters])
    ):
        ours = [str(row["job_id"]) for row in record["tables"]["jobs"]]
        if "-S" in line:
            key, sign = ("%D", -1) if "-D" in line else ("%V", 1)
            theirs = dict(fields(lab.run("squeue", "-h", "-t", "all", "-o", f"%A|{key}")))
            values = [int(re.sub(r"\D", "", theirs[job])) * sign for job in ours]
            assert values == sorted(values) and len(ours) == len(theirs)
        else:
            assert sorted(ours) == sorted(lab.run("squeue", "-h", "-o", "%A", *line.split()).split()), line


def test_every_id_that_squeue_prints_names_its_job(system_gdbext, lab, core):
    listed = fields(lab.run("squeue", "-h", "-t", "all", "-o", "%i|%A"))
    for (shown, number), record in zip(
        listed, ask(system_gdbext, lab, core, [f"slurm-jobs {job}" for job, _ in listed])
    ):
        assert [(row["shown_id"], str(row["job_id"])) for row in record["tables"]["jobs"]] == [
            (shown, number)
        ]


def test_orders_by_id_and_by_limit_match_squeue(system_gdbext, lab, core):
    orders = ("i", "-l,i", "l,-i")
    for order, record in zip(
        orders, ask(system_gdbext, lab, core, [f"slurm-jobs -S {each}" for each in orders])
    ):
        theirs = lab.run("squeue", "-h", "-t", "all", "-o", "%i", f"--sort={order}").split()
        assert [row["shown_id"] for row in record["tables"]["jobs"]] == theirs, order


def test_scontrol_s_first_line_and_its_reason_name_the_job(system_gdbext, lab, core):
    shown = lab.run("scontrol", "show", "job").strip().split("\n\n")
    heads = [re.sub(r"(?<=JobName=).*", "a name 1", each.splitlines()[0]) for each in shown]
    reasons = [re.search(r"Reason=\S+", each)[0] for each in shown]
    lines = [f"slurm-jobs {head}" for head in heads] + [f"slurm-jobs --reason {each}" for each in reasons]
    found = [
        [row["job_id"] for row in each["tables"]["jobs"]] for each in ask(system_gdbext, lab, core, lines)
    ]
    numbers = [int(re.match(r"JobId=(\d+)", head)[1]) for head in heads]
    assert found[: len(heads)] == [[number] for number in numbers]
    assert all(number in jobs for number, jobs in zip(numbers, found[len(heads) :]))


def test_our_own_words_are_taken_back(system_gdbext, lab, core):
    lines = [
        "--reason 'Dependency afterok:3'",
        "-t RUNNING+CONFIGURING",
        "-n JobName=fails",
        "Submitted batch job 1 on cluster lab",
    ]
    theirs = lab.run("squeue", "-h", "-t", "all", "-o", "%A|%r|%T|%j")
    for word, record in zip(
        ("Dependency", "CONFIGURING", "fails", "fails"),
        ask(system_gdbext, lab, core, [f"slurm-jobs {each}" for each in lines]),
    ):
        assert (
            {str(row["job_id"]) for row in record["tables"]["jobs"]}
            == {row[0] for row in fields(theirs) if word in row}
            != set()
        )
    (record,) = ask(system_gdbext, lab, core, [f"slurm-jobs {lab.stepped} -n fails"])
    assert record["findings"][-1]["message"] == "the controller has no job with such an id called fails"


def test_what_names_no_one_record_is_refused(system_gdbext, lab, core):
    refusals = {
        'slurm-jobs ""': "is empty",
        'slurm-jobs --reason ""': "is empty",
        "slurm-jobs ArrayTaskId=1": "is not a job id",
        "slurm-jobs 25_[1,3-4,8,": "names the whole array",
        'p $job("")': "is empty",
        'p $job("1,999")': "is several ids",
        f'p $step("{lab.stepped}.batch", 0)': "name two steps",
        f"p $step({lab.stepped}.0)": "in quotes",
        "p $list($job(1), 0)": "there is no live list",
    }
    done = system_gdbext.batch(*refusals, target=(lab.build.controller, core))
    said = done.stderr.splitlines()[-len(refusals) :]
    assert [line for line, words in zip(said, refusals.values()) if words not in line] == []
    assert "restart" not in done.stderr and "Python" not in done.stderr


def test_node_filters_and_folds_match_sinfo(system_gdbext, lab, core):
    states = [
        "alloc",
        "mix",
        "idle",
        "drng",
        "drained",
        "drain",
        "down",
        "no_respond",
        "unk",
        "plnd",
        "powered_down",
        "idle,down",
    ]
    found = ask(system_gdbext, lab, core, [f"slurm-nodes -t {state}" for state in states])
    for state, record in zip(states, found):
        theirs = set(lab.run("sinfo", "-hN", "-o", "%N", "-t", state).split())
        assert {row["node"] for row in record["tables"]["nodes"]} == theirs, state
    printed = fields(lab.run("sinfo", "-hN", "-o", "%N|%t")) + fields(lab.run("sinfo", "-hN", "-o", "%N|%T"))
    printed += re.findall(r"NodeName=(\S+) .* State=(\S+)", lab.run("scontrol", "-o", "show", "node"))
    words = sorted({state for _, state in printed})
    for state, record in zip(
        words, ask(system_gdbext, lab, core, [f"slurm-nodes -t {state}" for state in words])
    ):
        assert {row["node"] for row in record["tables"]["nodes"]} >= {
            node for node, its in printed if its == state
        }

    folded, reasons = (
        each["tables"]["groups"]
        for each in ask(system_gdbext, lab, core, ["slurm-nodes --fold", "slurm-nodes -R"])
    )
    ours = [(row["partition"], row["shown_state"], str(row["count"]), row["nodes"]) for row in folded]
    assert sorted(ours) == sorted(fields(lab.run("sinfo", "-h", "-o", "%R|%T|%D|%N")))
    ours = [
        (
            row["reason"],
            row["reason_user"],
            time.strftime("%FT%T", time.localtime(row["reason_at"])),
            row["shown_state"],
            row["nodes"],
        )
        for row in reasons
    ]
    assert sorted(ours) == sorted(fields(lab.run("sinfo", "-hR", "-o", "%E|%u|%H|%T|%N")))


@ONLY_WITH_DWARF
def test_every_reason_is_spelled_as_the_library_does(system_gdbext, lab, core):
    values = "{f.enumval: f.name for f in gdb.lookup_type('enum job_state_reason').fields()}"
    script = f"python import json; print('reasons', json.dumps({values}))"
    printed = system_gdbext.batch(script, target=(lab.build.controller, core)).stdout
    names = {int(number): name for number, name in json.loads(printed.partition("reasons ")[2]).items()}
    library = ctypes.CDLL(f"{lab.build.plugins}/libslurmfull.so", os.RTLD_LAZY)
    spell = getattr(library, "slurm_job_reason_string", None) or library.slurm_job_state_reason_string
    spell.restype = ctypes.c_char_p
    series = tuple(map(int, lab.build.release.split(".")[:2]))
    theirs = {name: spell(number).decode() for number, name in names.items()}
    theirs = {name: word for name, word in theirs.items() if not word.isdecimal() and word != "InvalidReason"}
    assert len(theirs) >= 197 and {name: word_for(name, series) or "None" for name in theirs} == theirs


def test_results_chain_at_the_prompt(gdbext, lab, core):
    job, is_typed = lab.stepped, lab.build != STRIPPED
    lines = [
        f"heap-why $job({job}) --json",
        f"heap-why $list($job({job})->step_list, -1) --json",
        "slurm-jobs --json",
    ]
    lines += [
        'slurm-bitmap $partition("live")->node_bitmap --hosts',
        f'p/x (long) $job("{job}")',
        "p $job(999999)",
    ]
    if is_typed:
        lines += [
            f"p $job({job})->details->min_cpus",
            f"p $step({job}, 0)",
            f'p $step({job}, "batch")',
            'p $node("n16")->node_state',
        ]
        lines += [
            f"p $job({job})->part_ptr",
            f"p $job({job})->job_resrcs",
            f"slurm-jobs {job}",
            "p $->job_state",
            "p $list(part_list, 0)",
        ]
        lines += ['heap-why $node("n3")', "p $->name", 'p/x $node("n3")->cpus']
    done = gdbext.batch(*lines, target=(lab.build.controller, core))
    of_job, of_step, listing = records(done.stdout)
    address = next(row["address"] for row in listing["tables"]["jobs"] if row["job_id"] == job)
    assert of_job["summary"]["address"] == address and f" = {address}\n" in done.stdout
    assert "step_list" in of_step["summary"]["owner"] and f"\n{HOST}\n" in done.stdout
    assert "$job: the controller holds no job 999999" in done.stderr
    expected = [
        " = 2\n",
        f"<step {job}.0 ",
        f"<step {job}.batch ",
        "<IDLE+CLOUD+DRAIN",
        f"<partition live on {HOST}>",
    ]
    expected += [
        f"<resources: 2 CPUs on 1 node, {HOST}>",
        " = 1 <RUNNING>",
        "<partition main on n[1-16]>",
        ' "n3"\n',
        " = 0x10\n",
    ]
    assert not [text for text in expected * is_typed if text not in done.stdout], done.stdout + done.stderr


def test_jobs_are_chosen_by_the_ids_that_squeue_shows(system_gdbext, lab, core):
    def chosen(ids):
        rows = system_gdbext("slurm-jobs", ids, "--state", "all", "-c", core).tables["jobs"]
        return {row["shown_id"] for row in rows}

    components = set(lab.run("squeue", "-hj", lab.het, "-o", "%i").split())
    assert chosen(lab.het) == components == {f"{lab.het}+0", f"{lab.het}+1"}
    assert chosen(f"{lab.het}+1,{lab.stepped}.0") == {f"{lab.het}+1", str(lab.stepped)}


def test_nodes_match_sinfo_and_scontrol(gdbext, lab):
    rows = gdbext("slurm-nodes", "-p", lab.pid).tables["nodes"]
    ours = [(row["node"], *row["partitions"], row["shown_state"], row["reason"] or "none") for row in rows]
    assert sorted(ours) == sorted(fields(lab.run("sinfo", "-hN", "-o", "%N|%R|%T|%E")))
    for row, line in zip(rows, lab.run("scontrol", "-od", "show", "node").splitlines()):
        said = dict(re.findall(r"(\w+)=(\S*)", line))
        assert said["NodeName"] == row["node"]
        assert set(said["State"].split("+")) == {row["state"], *row["flags"]}
        assert (int(said["CPUAlloc"]), int(said["CPUTot"])) == (row["cpus_allocated"], row["cpus"])
        assert (int(said["AllocMem"]), int(said["RealMemory"])) == (
            row["memory_allocated_mb"],
            row["memory_mb"],
        )


def test_cores_memory_gres_and_steps_match_scontrol(system_gdbext, lab, core):
    active = fields(lab.run("squeue", "-h", "-t", "R,CF,S", "-o", "%A"))
    done = system_gdbext.batch(
        *(f"slurm-jobs {job} --json" for (job,) in active), target=(lab.build.controller, core)
    )
    records = [json.loads(line)["tables"] for line in done.stdout.splitlines() if line.startswith("{")]
    assert len(records) == len(active) == 8
    for (job,), tables in zip(active, records):
        shares = re.findall(
            r" Nodes=(\S+) CPU_IDs=(\S+) Mem=(\d+) GRES=(\S*)", lab.run("scontrol", "-d", "show", "job", job)
        )
        theirs = [
            (node, *rest)
            for nodes, *rest in shares
            for node in lab.run("scontrol", "show", "hostnames", nodes).split()
        ]
        assert [
            (r["node"], r["cpu_ids"], str(r["memory_mb"]), ",".join(r["gres"])) for r in tables["job_nodes"]
        ] == theirs
    steps = system_gdbext("slurm-jobs", lab.stepped, "-c", core).tables["steps"]
    theirs = fields(lab.run("squeue", "-hs", "-j", lab.stepped, "-o", "%i|%j|%N"))
    assert sorted((row["step_id"], row["name"], row["nodes"]) for row in steps) == sorted(theirs)


def test_gres_matches_sinfo(gdbext, lab):
    result = gdbext("slurm-gres", "-p", lab.pid)
    ours = {
        r["node"]: f"gpu:a100:{r['allocated']}(IDX:{r['devices'] or 'N/A'})"
        for r in result.tables["node_gres"]
    }
    assert ours == dict(
        line.split() for line in lab.run("sinfo", "-hN", "-O", "NodeHost:60,GresUsed:60").splitlines()
    )
    assert [(row["step_id"], row["count"]) for row in result.tables["step_gres"]] == [(f"{lab.stepped}.0", 2)]
    assert result.status == "clean"


def test_allocations_match_sinfo_and_squeue(system_gdbext, lab):
    rows = system_gdbext("slurm-allocs", "-p", lab.pid).tables["allocations"]
    theirs = {name: cpus.split("/") for name, cpus in fields(lab.run("sinfo", "-h", "-o", "%R|%C"))}
    assert {row["partition"]: (row["cpus_allocated"], row["cpus"]) for row in rows} == {
        name: (int(cpus[0]), int(cpus[3])) for name, cpus in theirs.items()
    }
    rows = system_gdbext("slurm-allocs", "--by", "job", "-p", lab.pid).tables["allocations"]
    running = {(str(row["job_id"]), str(row["cpus_allocated"])) for row in rows if row["cpus_allocated"]}
    assert running == set(fields(lab.run("squeue", "-h", "-t", "R,CF", "-o", "%A|%C")))


@pytest.mark.parametrize("what", ["node_usage", "gres"])
def test_no_gres_list_is_lost(gdbext, lab, what):
    result = gdbext("leak-walk", what, "-p", lab.pid)
    assert (result.status, result.summary["orphans"]) == ("clean", 0)
    assert result.summary["lists"] >= 17


@ONLY_WITH_DWARF
def test_a_list_cut_from_its_node_is_found(system_gdbext, lab):
    field = "node_record_table_ptr[3]->gres_list"
    script = (
        f"set $held = {field}",
        f"set var {field} = 0",
        "leak-walk node_usage",
        f"set var {field} = $held",
    )
    assert "1 node gres list has no owner" in system_gdbext.batch(*script, target=("-p", lab.pid)).stdout


def test_leak_walk_and_leak_scan_agree_on_a_planted_leak(system_gdbext, patient):
    controller = patient(
        nodes=40
    )  # so many that one list, which a stale word may hide from the scan, is little
    before = system_gdbext("leak-scan", "-p", controller.pid).summary
    for field in controller.numbers(*(f"&node_record_table_ptr[{index}]->gres_list" for index in range(40))):
        controller.write(field, 0)
    walk, scan = (
        system_gdbext(*line, "-p", controller.pid) for line in (("leak-walk", "node_usage"), ("leak-scan",))
    )
    blocks, size = (scan.summary[key] - before[key] for key in ("leaked_blocks", "leaked_bytes"))
    assert walk.summary["orphans"] == 40
    # Only the walk counts malloc's headers, and only the scan sees a remnant that was too small to split off.
    assert walk.summary["orphan_bytes"] == pytest.approx(size + 8 * blocks, rel=0.1)


@pytest.mark.parametrize("names", ["n9,n10,n11,n09,n010", "b2,a1,a2,a4,b,c1-1,c1-2", "r2n1,r10n1,r2n2"])
@ONLY_WITH_DWARF
def test_hostlists_are_spelled_as_slurm_does(lab, names):
    theirs = lab.run("scontrol", "show", "hostlistsorted", names).strip()
    assert hostlist.expand(theirs) == lab.run("scontrol", "show", "hostnames", theirs).split()
    ours = hostlist.compress(names.split(","))
    assert sorted(lab.run("scontrol", "show", "hostnames", ours).split()) == sorted(names.split(","))
    assert ours == theirs or "n09" in names  # with mixed padding there are several right spellings


def test_a_backup_in_standby_is_neither_broken_nor_an_empty_cluster(system_gdbext, tmp_path):
    with SlurmLab(tmp_path, slurmd=False) as lab:
        lab.restart_as_backup()
        for command in ("slurm-jobs", "slurm-check"):
            result = system_gdbext(command, "-p", lab.controller.pid)
            assert (result.code, result.findings, result.unchecked_codes) == (3, [], {"not-in-control"})
            assert "backup controller in standby" in result.unchecked[0]["message"]


def test_without_accounting_no_job_is_in_a_qos(system_gdbext, lab, core):
    assert set(lab.run("squeue", "-h", "-o", "%q").split()) == {"(null)"}
    result = system_gdbext("slurm-jobs", "--qos", "normal", "-c", core)
    assert (result.tables["jobs"], result.finding("not-found")["names"]) == ([], ["normal"])
