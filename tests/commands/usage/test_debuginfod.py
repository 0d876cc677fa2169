"""--debuginfod, with a server of our own on loopback."""

import http.server
import shutil
import subprocess
import threading
from typing import NamedTuple

import pytest

from tests.support.samples import Sample, build_id, built


class Site(NamedTuple):
    sample: Sample  # a stripped controller
    env: dict  # names the server that has its debug info, and an empty cache
    served: dict  # debug files by their path on the server
    asked: list


def can_fetch(gdbext):
    return "--with-debuginfod" in subprocess.check_output([gdbext.gdb.path, "--configuration"], text=True)


@pytest.fixture
def site(tmp_path_factory):
    folder, served, asked = tmp_path_factory.mktemp("site"), {}, []
    sbin = shutil.copytree(built("slurm-14.03.5/slurmctld").parent, folder / "sbin")
    for file in sbin.iterdir():
        subprocess.run(["objcopy", "--only-keep-debug", file, folder / "debug"], check=True)
        served[f"/buildid/{build_id(file)}/debuginfo"] = (folder / "debug").read_bytes()
        subprocess.run(["strip", file], check=True)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            body = served.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
        Sample(sbin / "slurmctld", "leak", "copies=2") as sample,
    ):
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        env = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
            "DEBUGINFOD_CACHE_PATH": str(folder / "debuginfod_client"),
            "no_proxy": "127.0.0.1",
        }
        yield Site(sample, env, served, asked)
        server.shutdown()


@pytest.fixture
def fetching_gdbext(system_gdbext):
    if not can_fetch(system_gdbext):
        pytest.skip("this gdb was built without debuginfod")
    return system_gdbext


def test_the_server_is_asked_only_with_the_flag(fetching_gdbext, site):
    line = ("leak-walk", "node_usage", "-p", site.sample.pid)
    assert (fetching_gdbext(*line, env=site.env).unchecked_codes, site.asked) == ({"no-debug-info"}, [])
    result = fetching_gdbext(*line, "--debuginfod", env=site.env)
    assert (result.summary["orphans"], result.unchecked) == (site.sample.truth["orphans"], [])
    assert site.served.keys() <= set(site.asked)


def test_a_server_that_lacks_the_build_leaves_it_unchecked(fetching_gdbext, site):
    site.served.clear()
    result = fetching_gdbext("slurm-jobs", "-p", site.sample.pid, "--debuginfod", env=site.env)
    assert (result.status, result.unchecked_codes) == ("incomplete", {"no-debug-info"})
    assert f"/buildid/{build_id(site.sample.program)}/debuginfo" in site.asked


def test_the_second_gdb_of_leak_diff_fetches_too(fetching_gdbext, site, tmp_path):
    sample, orphans = site.sample, site.sample.truth["orphans"]
    fetching_gdbext("snapshot", "-p", sample.pid, "-o", tmp_path / "old")
    sample.ask("copies 100")
    result = fetching_gdbext("leak-diff", tmp_path / "old", "-p", sample.pid, "--debuginfod", env=site.env)
    assert not result.unchecked
    grown = {row["name"]: row["blocks_change"] for row in result.tables["types"] if row["state"] == "leaked"}
    assert grown["list of node gres_state_t"] == sample.truth["orphans"] - orphans


def test_the_samples_of_leak_watch_fetch_too(fetching_gdbext, site):
    result = fetching_gdbext("leak-watch", "-p", site.sample.pid, "--count", 1, "--debuginfod", env=site.env)
    assert site.served.keys() <= set(site.asked)
    assert "6 jobs" in result.stderr
