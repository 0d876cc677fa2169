"""Nodes for `fleet`, all on this machine."""

import contextlib
import getpass
import os
import socket
import subprocess
import sys

from tests.support.sentries import MONITORING
from tests.support.slurm_lab import free_port
from tests.support.tools import GDBS, need, wait_for


def installed(folder):
    """The environment in which a node has a gdbext of its own."""
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin/gdbext").write_text(f'#!/bin/sh\nexec {sys.executable} -m gdbext "$@"\n')
    (folder / "bin/gdbext").chmod(0o755)
    return {"PATH": f"{folder}/bin:{os.environ['PATH']}"}


@contextlib.contextmanager
def sshd(folder, **variables):
    """Yields ssh's options. With them every name is this sshd, but `down`, which is a port that refuses."""
    for key in ("host", "user"):
        subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    port, closed = free_port(), socket.socket()
    closed.bind(("127.0.0.1", 0))
    variables = {"GDBEXT_GDB": GDBS["system"].path, **variables}
    (folder / "sshd.conf").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "StrictModes no\nUsePAM no\nPasswordAuthentication no\nPidFile none\n"
        f"SetEnv {' '.join(f'{name}={value}' for name, value in variables.items())}\n"
    )
    (folder / "ssh.conf").write_text(
        f"Host down\nPort {closed.getsockname()[1]}\n"
        f"Host *\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user\nIdentitiesOnly yes\n"
        f"StrictHostKeyChecking no\nUserKnownHostsFile {folder}/known\nLogLevel ERROR\n"
    )
    line = [need(f"{MONITORING}/usr/sbin/sshd"), "-D", "-e", "-f", folder / "sshd.conf"]
    if os.geteuid() == 0:
        # As root it needs a user and a folder of its own, which only its private mounts get.
        with open("/etc/passwd") as users:
            entries = [
                entry.split(":") for entry in users.read().splitlines() if not entry.startswith("sshd:")
            ]
        entries = [[name, "*" if name == getpass.getuser() else word, *rest] for name, word, *rest in entries]
        entries.append(["sshd", "*", "65534", "65534", "", "/run/sshd", "/bin/false"])
        (folder / "passwd").write_text("".join(":".join(entry) + "\n" for entry in entries))
        private = f"mount --bind {folder}/passwd /etc/passwd && mount -t tmpfs none /run && mkdir /run/sshd"
        line = ["unshare", "--mount", "sh", "-c", f'{private} && exec "$@"', "sh", *line]
    libraries = f"{MONITORING}/usr/lib/{os.uname().machine}-linux-gnu"
    with closed, open(folder / "sshd.log", "w") as log:
        server = subprocess.Popen(line, stderr=log, env={**os.environ, "LD_LIBRARY_PATH": libraries})
        try:
            wait_for(
                lambda: server.poll() is not None or "listening" in (folder / "sshd.log").read_text(), "sshd"
            )
            assert server.poll() is None, (folder / "sshd.log").read_text()
            yield f"-F {folder}/ssh.conf"
        finally:
            server.kill()
            server.wait()
