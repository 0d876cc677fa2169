"""The Python API, and the example in its manual page."""

import re
import textwrap

import pytest

from tests.support.tools import ROOT

PAGE = (ROOT / "docs/python-api.md").read_text()


@pytest.fixture
def script(tmp_path):
    def run(gdbext, sample, text):
        (tmp_path / "script.py").write_text(text)
        done = gdbext.batch("echo START\\n", f"source {tmp_path}/script.py", target=("-p", sample.pid))
        assert "Traceback" not in done.stderr, done.stderr
        return [
            line for line in done.stdout.partition("START\n")[2].splitlines() if not line.startswith("[Inf")
        ]

    return run


def test_the_manual_s_example(gdbext, controller, script):
    example = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL).group(1)
    shown = textwrap.dedent(PAGE.partition("holders.py\n")[2]).splitlines()
    assert script(gdbext, controller("24.11.5"), example) == shown
    assert script(gdbext, controller("2.2.4", "cycle"), example)[-1].startswith("stopped early:")


def test_records_and_errors(system_gdbext, controller, script):
    text = """
from gdbext import api
job = next(api.slurm_list(api.read("job_list").number(), "struct job_record"))
print(job.follow("part_ptr").text("name"), job.member("job_id").number(), job.number("absent|job_id"), job.has("x"))
print([node.text("name") for node in api.read("node_record_table_ptr").elements("", 2)])
print(api.run("slurm-jobs", 101)["tables"]["jobs"][0]["address"] == hex(job.address))
for wrong in (
    lambda: api.run("slurm-guard"),
    lambda: api.run("slurm-jobs", "--help"),
    lambda: api.read("job_list = 0"),
    lambda: api.slurm_list(0, "struct nothing"),
    lambda: api.slurm_bits(8),
    lambda: job.number("absent"),
):
    try:
        wrong()
    except api.Error:
        print("refused")
"""
    assert script(system_gdbext, controller("14.03.5"), text) == [
        "main 101 101 False",
        "['n1', 'n2']",
        "True",
        *["refused"] * 6,
    ]
