"""slurm-show on a real controller with limits enforced, against scontrol, sacctmgr and squeue."""

import collections
import contextlib
import pwd
import re
import time

import pytest

from tests.support import launcher
from tests.support.planted_faults import Patient
from tests.support.profiles import BUILDS, ONLY_WITH_DWARF
from tests.support.slurm_churn import ME, USERS, LimitedLab, as_user, look_when_settled
from tests.support.slurm_lab import SlurmLab
from tests.support.tools import wait_for

SUBJECTS = ("partitions", "reservations", "licenses", "qos", "associations")
OTHER = USERS[-1]
JOBS = (
    (ME, "-A optics -n16"),
    (OTHER, "-A optics -n8"),
    (ME, "-A optics -n4 --array=1-3"),
    *[(ME, "-A physics -q high")] * 3,
    (OTHER, "-A biology -p short --array=1-5"),
    (ME, "-A biology -p short,wide --hold"),
    (ME, "-A biology -L matlab:3,ansys:3"),
    (ME, "-A biology -L ansys,matlab"),
    (ME, "-A biology -q low --gres=gpu:3 -N2"),
    (ME, "-A biology -q low --gres=gpu:1"),
    (ME, "-A biology -p booked --reservation=course"),
    (ME, "-A biology -p booked --reservation=later"),
    (ME, "-A biology -p short -N5"),
)
# squeue's reasons for those that wait, with the row that must be said to hold them.
REASONS = {
    "AssocGrpCpuLimit": ("associations", "optics GrpTRES cpu"),
    "QOSMaxJobsPerUserLimit": ("qos", f"high {ME} MaxJobsPU"),
    "QOSGrpJobsLimit": ("qos", "brief GrpJobs"),
    "QOSGrpGRES": ("qos", "low GrpTRES gres/gpu"),
    "Licenses": ("licenses", "ansys"),
    "Reservation": ("reservations", "later"),
    "PartitionNodeLimit": ("partitions", "short"),
}
# Our names for limits, by scontrol's and sacctmgr's where those differ.
NAMES = {
    "MaxWallPJ": "MaxWall",
    "MaxTRESPJ": "MaxTRES",
    "MaxTRESPN": "MaxTRESPerNode",
    "MaxTRESMinsPJ": "MaxTRESMins",
    "MinTRESPJ": "MinTRES",
    "GrpSubmit": "GrpSubmitJobs",
    "MaxSubmit": "MaxSubmitJobs",
    "MaxSubmitPU": "MaxSubmitJobsPU",
    "MaxSubmitPA": "MaxSubmitJobsPA",
}


def reasons(lab):
    return collections.Counter(lab.run("squeue", "-hr", "-t", "PD", "-o", "%r").split())


def load(lab):
    """Jobs that run, and jobs that wait on each kind of limit."""
    lab.run(
        *("scontrol", "create", "reservation", "ReservationName=later", "StartTime=now+2days", "Duration=60"),
        *("Nodes=r3", f"Users={ME},daemon", "Flags=MAINT,DAILY,IGNORE_JOBS", "Licenses=ansys:1"),
    )
    for user, options in JOBS:
        lab.submit("-t", "60", *options.split(), *as_user(user))
    wait_for(lambda: set(reasons(lab)) == {*REASONS, "JobHeldUser"}, "the scheduler's reasons")
    wait_for(lambda: len(lab.run("squeue", "-h", "-t", "CF").splitlines()) == 10, "the jobs to start")


@contextlib.contextmanager
def held_by_nobody(folder):
    """For the manual: an account that still counts a job's CPUs. Yields the controller's pid."""
    with LimitedLab(folder, slurmd=False) as lab:
        lab.wait_until(lab.submit("-A", "optics", "-n8", "-t", "60"), "CONFIGURING")
        patient, job = Patient(lab), "((struct job_record *)job_list->head->data)"
        patient.write(
            *patient.numbers(f"{job}->assoc_ptr->usage->parent_assoc_ptr->usage->grp_used_tres"), 24
        )
        lab.submit("-A", "optics", "-n4", "-t", "60", "--array=1-3")
        wait_for(lambda: set(reasons(lab)) == {"AssocGrpCpuLimit"}, "the scheduler's reason")
        yield lab.pid


@pytest.fixture(scope="module", params=BUILDS)
def lab(request, tmp_path_factory):
    settings = ["PriorityCalcPeriod=600"]  # so that usage stands still
    with LimitedLab(tmp_path_factory.mktemp("lab"), settings, build=request.param, slurmd=False) as lab:
        for line in (
            "modify account biology set MaxTRESPerNode=gres/gpu=4 MaxTRESMinsPerJob=cpu=9000",
            "modify qos broad set MinTRESPerJob=cpu=1 GrpJobsAccrue=50 Flags=DenyOnLimit,NoDecay",
        ):
            lab.run("sacctmgr", "-i", *line.split())
        load(lab)
        lab.run("scontrol", "update", "PartitionName=shrink", "State=DRAIN", "AllowGroups=root", "MinNodes=2")
        yield lab


def in_gdb(gdbext, target, *lines):
    done = gdbext.batch(*(f"{x} --json" if x.startswith("slurm-") else x for x in lines), target=target)
    return launcher.records(done.stdout), done.stderr


@pytest.fixture(scope="module")
def shown(system_gdbext, lab, core):
    records, _ = in_gdb(system_gdbext, (lab.build.controller, core), *(f"slurm-show {x}" for x in SUBJECTS))
    assert [record["status"] for record in records] == ["clean"] * len(SUBJECTS)
    return {subject: record["tables"] for subject, record in zip(SUBJECTS, records)}


def pairs(text):
    return dict(re.findall(r"([\w/]+)=(\S*)", text))


def scontrol(lab, *what):
    return [pairs(line) for line in lab.run("scontrol", "-o", "show", *what).splitlines() if "=" in line]


def sacctmgr(lab, what, columns):
    lines = lab.run("sacctmgr", "-nP", "show", what, f"format={columns}").splitlines()
    return [dict(zip(columns.split(","), line.split("|"))) for line in lines]


def minutes(text):
    match = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):00", text)
    return match and int(match[1] or 0) * 1440 + int(match[2]) * 60 + int(match[3])


def words(text):
    return [] if text in ("", "ALL", "(null)", "N/A") else text.split(",")


def queued(lab, states, *selection):
    return len(lab.run("squeue", "-hr", "-t", states, "-o", "%i", *selection).split())


def test_partitions_match_scontrol_and_squeue(lab, shown):
    theirs = scontrol(lab, "partition")
    for row, said in zip(shown["partitions"]["partitions"], theirs, strict=True):
        name = said["PartitionName"]
        expected = {
            "partition": name,
            "state": said["State"],
            "default": said["Default"] == "YES",
            "nodes": said["Nodes"],
            "node_count": int(said["TotalNodes"]),
            "cpus": int(said["TotalCPUs"]),
            "qos": "".join(words(said["QoS"])),
            "priority_tier": int(said["PriorityTier"]),
            "max_minutes": minutes(said["MaxTime"]),
            "default_minutes": minutes(said["DefaultTime"]),
            "min_nodes": int(said["MinNodes"]),
            "max_nodes": int(said["MaxNodes"]) if said["MaxNodes"].isdecimal() else None,
            "running_jobs": queued(lab, "R,CF,S", "-p", name),
            "pending_jobs": queued(lab, "PD", "-p", name),
        }
        for key, verb in (("allowed", "Allow"), ("denied", "Deny")):
            nouns = {"account": "Accounts", "qos": "Qos", "group": "Groups"}
            expected[key] = {ours: words(said.get(verb + noun, "")) for ours, noun in nouns.items()}
        assert {key: row[key] for key in expected} == expected


def test_reservations_match_scontrol_and_squeue(lab, shown):
    for row, said in zip(shown["reservations"]["reservations"], scontrol(lab, "reservation"), strict=True):
        name = said["ReservationName"]
        expected = {
            "reservation": name,
            "state": said["State"],
            "starts_at": time.mktime(time.strptime(said["StartTime"], "%Y-%m-%dT%H:%M:%S")),
            "ends_at": time.mktime(time.strptime(said["EndTime"], "%Y-%m-%dT%H:%M:%S")),
            "nodes": said["Nodes"],
            "node_count": int(said["NodeCnt"]),
            "cores": int(said["CoreCnt"]),
            "user": words(said["Users"]),
            "account": words(said["Accounts"]),
            "licenses": {name: int(count) for name, count in re.findall(r"(\w+):(\d+)", said["Licenses"])},
            "running_jobs": queued(lab, "R,CF,S", "-R", name),
            "pending_jobs": queued(lab, "PD", "-R", name),
        }
        assert {key: row[key] for key in expected} == expected
        assert set(row["flags"]) == set(words(said["Flags"]))


def test_licenses_match_scontrol(lab, shown):
    keys = ("total", "used", "free", "reserved")
    theirs = [(x["LicenseName"], *(int(x[key.title()]) for key in keys)) for x in scontrol(lab, "licenses")]
    ours = [(row["license"], *map(row.get, keys)) for row in shown["licenses"]["licenses"]]
    assert sorted(ours) == sorted(theirs)


def figures(said):
    """From scontrol's `Name=LIMIT(USED)` and `Name=tres=LIMIT(USED),...`: both, by name and TRES."""
    found = {}
    for name, text in said.items():
        if re.match("Grp|Max|MinTRES", name):
            for tres, most, used in re.findall(r"(?:([\w/]+)=)?(N|\d+)(?:\(([\d.]+)\))?", text):
                found[NAMES.get(name, name), tres] = (
                    None if most == "N" else int(most),
                    used and int(float(used)),
                )
    return found


def assert_agrees(row, limits, said, suffix=""):
    """A row of usage and its rows of limits, with one record of `scontrol show assoc_mgr`."""
    theirs, prefix = figures(said), "Max" if suffix else "Grp"
    assert row["running_jobs"] == theirs[f"{prefix}Jobs{suffix}", ""][1]
    assert row["submitted_jobs"] == theirs[f"{prefix}SubmitJobs{suffix}", ""][1]
    assert row["tres"] == {
        tres: x[1] for (name, tres), x in theirs.items() if name == f"{prefix}TRES{suffix}" and x[1]
    }
    ours = {(each["limit"], each["tres"]): each for each in limits}
    assert {key: each["most"] for key, each in ours.items()} == {
        k: x[0] for k, x in theirs.items() if x[0] is not None
    }
    for key, each in ours.items():
        is_handed_down = key[0] == "MaxJobs" and not row["user"]
        assert each["used"] == (None if theirs[key][1] == "" or is_handed_down else theirs[key][1]), key
        assert each["reached"] == (each["used"] == each["most"])


def test_associations_match_scontrol(lab, shown):
    theirs = {int(said["ID"]): said for said in scontrol(lab, "assoc_mgr", "flags=assoc")}
    rows, limits = (shown["associations"][table] for table in ("associations", "limits"))
    assert sorted(row["association_id"] for row in rows) == sorted(theirs)
    for row in rows:
        own = [each for each in limits if each["association_id"] == row["association_id"]]
        assert_agrees(row, own, theirs[row["association_id"]])


def test_qos_match_scontrol(lab, shown):
    tables, compared = shown["qos"], 0
    records = lab.run("scontrol", "show", "assoc_mgr", "flags=qos").split("\nQOS=")[1:]
    for row, text in zip(tables["qos"], records, strict=True):
        whole, accounts, users = re.split("Account Limits|User Limits", text)
        assert text.startswith(f"{row['qos']}({row['qos_id']})")
        limits = [each for each in tables["limits"] if each["qos"] == row["qos"]]
        assert_agrees(row, [each for each in limits if each["limit"][-2:] not in ("PU", "PA")], pairs(whole))
        for key, suffix, section in (("account", "PA", accounts), ("user", "PU", users)):
            for who, lines in re.findall(r"^ {6}(\S+)\n((?: {8}.*\n?)+)", section, re.MULTILINE):
                name = pwd.getpwuid(int(re.search(r"\d+", who)[0])).pw_name if key == "user" else who
                (share,) = (x for x in tables["qos_usage"] if (x["qos"], x[key]) == (row["qos"], name))
                assert_agrees(share, [each for each in limits if each[key] == name], pairs(lines), suffix)
                compared += 1
    assert compared == len(tables["qos_usage"]) > 8


def as_set(said):
    """The limits in a row of sacctmgr's."""
    found = set()
    for name, text in said.items():
        if re.match("Grp|Max|Min", name):
            for tres, _, most in (part.rpartition("=") for part in words(text)):
                found.add((NAMES.get(name, name), tres, minutes(most) or int(most.rstrip("M"))))
    return found


def limits_of(tables, key, value):
    return {(each["limit"], each["tres"], each["most"]) for each in tables["limits"] if each[key] == value}


SHARED_COLUMNS = (
    "GrpJobs,GrpJobsAccrue,GrpSubmit,GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpWall,"
    "MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall"
)


def test_associations_match_sacctmgr(lab, shown):
    columns = f"ID,ParentID,Account,User,Partition,Share,QOS,MaxJobs,MaxSubmit,{SHARED_COLUMNS}"
    rows = {str(row["association_id"]): row for row in shown["associations"]["associations"]}
    theirs = sacctmgr(lab, "associations", columns)
    assert len(rows) == len(theirs) > 10
    for said in theirs:
        row = rows[said["ID"]]
        assert (row["account"], row["user"], row["partition"]) == (
            said["Account"],
            said["User"],
            said["Partition"],
        )
        assert (row["parent_id"] or 0, row["shares"]) == (int(said["ParentID"]), int(said["Share"]))
        assert row["qos"] == sorted(words(said["QOS"]))
        assert limits_of(shown["associations"], "association_id", row["association_id"]) == as_set(said)


def test_qos_match_sacctmgr(lab, shown):
    each = ",".join(f"Max{what}{whom}" for what in ("Jobs", "Submit", "TRES") for whom in ("PU", "PA"))
    rows = {row["qos"]: row for row in shown["qos"]["qos"]}
    theirs = sacctmgr(lab, "qos", f"Name,Priority,Flags,MinTRES,{each},{SHARED_COLUMNS}")
    assert len(rows) == len(theirs) == 5
    for said in theirs:
        row = rows[said["Name"]]
        assert (row["priority"], set(row["flags"])) == (int(said["Priority"]), set(words(said["Flags"])))
        assert limits_of(shown["qos"], "qos", said["Name"]) == as_set(said)


def test_each_waiting_job_is_held_by_the_limit_that_squeue_names(lab, shown):
    keys = ("qos", "account", "user", "limit", "tres")
    held = {
        (subject, " ".join(filter(None, map(row.get, keys))) if "limit" in row else row[subject[:-1]]): count
        for subject, tables in shown.items()
        for row in tables.get("limits") or tables[subject]
        if (count := row["held_jobs"])
    }
    assert held == {row: reasons(lab)[reason] for reason, row in REASONS.items()}


def test_a_live_controller_shows_what_its_core_does(gdbext, lab, shown):
    assert look_when_settled(gdbext, lab, "slurm-show", "qos").tables == shown["qos"]


@ONLY_WITH_DWARF
def test_minutes_used_match_scontrol(system_gdbext, lab):
    """They are long doubles, and too slow to earn."""
    science = "((struct job_record *)job_list->head->data)->assoc_ptr" + "->usage->parent_assoc_ptr" * 3
    place = f"{science}->usage->usage_tres_raw[0]"
    in_gdb(system_gdbext, ("-p", lab.pid), f"set var {place} = 7407407407.5")
    try:
        said = figures(scontrol(lab, "assoc_mgr", "flags=assoc", "accounts=science")[0])
        limits = system_gdbext("slurm-show", "assoc", "science", "-p", lab.pid).tables["limits"]
    finally:
        in_gdb(system_gdbext, ("-p", lab.pid), f"set var {place} = 0")
    ours = [each["used"] for each in limits if each["limit"] == "GrpTRESMins"]
    assert ours == [said["GrpTRESMins", "cpu"][1]] == [123456790]


@ONLY_WITH_DWARF
def test_records_are_chosen_as_people_type_them(system_gdbext, lab, core):
    lineage = [(name, "") for name in ("root", "science", "physics", "optics")]
    wanted = {
        "PART short,wide": ["short", "wide"],
        "partition PartitionName=live": ["live"],
        "res later": ["later"],
        "Licences matlab": ["matlab"],
        "q HIGH low": ["high", "low"],
        "assoc where user=games account=optics": [*lineage, ("optics", "games")],
        "association optics": [*lineage, *(("optics", user) for user in sorted({ME, "daemon", "games"}))],
        "assoc_mgr 1 user=games accounts=guests": [("root", ""), ("guests", ""), ("guests", "games")],
    }
    refused = {
        "part none": "no partition none. It has main, live",
        "qos gold": "no QOS gold",
        "assoc user=optics": "no association with the user optics",
        "assoc colour=red": "cannot be chosen by `colour`",
        "assoc user=daemon account=guests": "no association fits all",
        "jobs": "use slurm-jobs",
        "limits": "is not one of partitions, reservations",
    }
    lines = (f"slurm-show {line}" for line in (*wanted, *refused))
    records, errors = in_gdb(system_gdbext, (lab.build.controller, core), *lines)
    for (line, names), record in zip(wanted.items(), records, strict=True):
        (subject,) = set(SUBJECTS) & set(record["tables"])
        rows, key = record["tables"][subject], "qos" if subject == "qos" else subject[:-1]
        assert [row.get(key) or (row["account"], row["user"]) for row in rows] == names, line
    assert not [message for message in refused.values() if message not in " ".join(errors.split())]


@pytest.mark.parametrize(
    ("subject", "name"), [("associations", "assoc_mgr_assoc_list"), ("partitions", "part_list")]
)
@ONLY_WITH_DWARF
def test_rows_before_a_break_in_the_list_are_kept(system_gdbext, lab, subject, name):
    link = f"{name}->head->next->next->next"
    lines = (
        f"set $old = {link}",
        f"set var {link} = 0xdead0000",
        f"slurm-show {subject}",
        f"set var {link} = $old",
    )
    (record,), _ = in_gdb(system_gdbext, ("-p", lab.pid), *lines)
    assert (record["status"], len(record["tables"][subject])) == ("findings", 3)
    assert {each["code"] for each in record["findings"]} - {"provisional"} == {"list-dangling"}


def test_without_accounting_it_says_so(system_gdbext, tmp_path):
    with SlurmLab(tmp_path, slurmd=False) as plain:
        records, _ = in_gdb(system_gdbext, ("-p", plain.pid), *(f"slurm-show {x}" for x in SUBJECTS))
    assert [len(record["tables"][subject]) for subject, record in zip(SUBJECTS, records)] == [2, 0, 0, 0, 0]
    for record in records[-2:]:
        assert "no-accounting" in {each["code"] for each in record["findings"]}


@pytest.mark.parametrize("release", ["2.2.4", "24.11.5"])
def test_a_build_without_the_lists_shows_its_partitions_and_says_what_it_lacks(
    system_gdbext, controller, release
):
    records, _ = in_gdb(
        system_gdbext, ("-p", controller(release).pid), *(f"slurm-show {x}" for x in SUBJECTS)
    )
    assert [row["partition"] for row in records[0]["tables"]["partitions"]] == ["main", "debug"]
    assert [record["status"] for record in records] == ["clean", *["incomplete"] * 4]
    assert "has no resv_list" in records[1]["unchecked"][0]["message"]


@pytest.mark.parametrize("names", ["high", "LOW,high", "normal"])
def test_jobs_are_chosen_by_qos_as_in_squeue(system_gdbext, lab, core, names):
    theirs = sorted(lab.run("squeue", "-h", "-t", "all", "-q", names, "-o", "%A").split())
    rows = system_gdbext("slurm-jobs", "-q", names, "-c", core).tables["jobs"]
    assert theirs and sorted(str(row["job_id"]) for row in rows) == theirs


def test_a_mistyped_qos_is_named(system_gdbext, core):
    said = " ".join(system_gdbext.run("slurm-jobs", "--qos", "hihg", "-c", core).stdout.split())
    assert "no job in the QOS hihg" in said and "Did you mean high?" in said
