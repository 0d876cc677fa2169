"""Servers that we did not write: clean while they serve, and the right cause when they are stalled."""

import os
import signal
import time

import pytest

from tests.support.servers import IN_CI, Memcached, Nginx, ThreadedPython


@pytest.mark.parametrize("name", IN_CI)
def test_a_server_is_clean_idle_and_under_load(system_gdbext, name):
    with IN_CI[name]() as server:
        results = [system_gdbext("triage", "-p", pid) for pid in server.pids()]
        with server.loaded(clients=2):
            results += [system_gdbext("triage", "-p", server.pids()[-1]) for _ in range(2)]
    assert not [result for result in results if result.status != "clean"]


def test_nginx_whose_upstream_is_stopped(system_gdbext):
    with Memcached() as upstream, Nginx(upstream.port) as server, server.connect() as client:
        os.kill(upstream.process.pid, signal.SIGSTOP)
        client.sendall(server.request)
        results = [system_gdbext("hang-explain", "-p", pid, "--watch", "1") for pid in server.pids()[1:]]
    (finding,) = (result.finding("peer-stuck") for result in results if result.codes)
    assert finding["message"].startswith(f"process {upstream.process.pid} (memcached) is stopped")


def test_the_master_of_nginx_whose_workers_are_stopped(system_gdbext):
    with Nginx() as server:
        for pid in server.pids()[1:]:
            os.kill(pid, signal.SIGSTOP)
        with server.connect():
            finding = system_gdbext("hang-explain", "-p", server.process.pid, "--watch", "1").finding(
                "work-untaken"
            )
    assert "(nginx) is stopped" in finding["message"] and finding["amount"] == 1


def test_python_whose_handlers_are_deadlocked(system_gdbext):
    with ThreadedPython() as server, server.connect() as first, server.connect() as second:
        for client in (first, second):
            client.sendall(b"GET /stuck HTTP/1.0\r\n\r\n")
        time.sleep(1.1)
        result = system_gdbext("hang-explain", "-p", server.process.pid, "--watch", "1")
    assert len(result.finding("request-unanswered")["descriptors"]) == 2
