"""For `make servers`: stalls of the servers that CI does not have."""

import os
import time

from tests.support.servers import Apache, MariaDB, Redis


def test_apache_whose_log_program_does_not_read(system_gdbext):
    with Apache("prefork", log="/bin/sleep 1000") as server:
        for _ in range(12):
            with server.connect() as client:
                client.sendall(b"GET / HTTP/1.0\r\nPad: " + b"x" * 8000 + b"\r\n\r\n")
                time.sleep(0.05)
        results = [system_gdbext("hang-explain", "-p", pid, "--watch", "1") for pid in server.pids()]
    messages = [
        result.finding("blocked-in-call")["message"]
        for result in results
        if "blocked-in-call" in result.codes
    ]
    assert messages and all("(sleep) sleeps" in message for message in messages)


def test_redis_that_saves_to_a_pipe_which_nobody_reads(system_gdbext):
    with Redis() as server, server.connect() as client:
        os.mkfifo(server.folder / f"temp-{server.process.pid}.rdb")
        client.sendall(b"SAVE\r\n")
        result = system_gdbext("hang-explain", "-p", server.process.pid, "--watch", "1")
    assert f"waits to open temp-{server.process.pid}.rdb" in result.finding("blocked-in-call")["message"]


def test_mariadb_whose_client_waits_for_a_lock_that_an_idle_one_keeps(system_gdbext):
    with MariaDB() as server, server.session() as holder, server.session() as waiter:
        for client in (holder, waiter):
            server.query(client, "select get_lock('jobs', 1000)")
            time.sleep(1.1)
        assert system_gdbext("hang-explain", "-p", server.process.pid, "--watch", "1").codes == {
            "request-unanswered"
        }
