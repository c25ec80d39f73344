"""Throwaway database servers on loopback, and a relay that can break the way to one."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

_initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
POSTGRES = _initdb and Path(_initdb).resolve().parent
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
#: Neither server runs as root.
ACCOUNT = {"user": "nobody"} if os.geteuid() == 0 else {}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def _folder():
    folder = Path(tempfile.mkdtemp(prefix="sayso-"))
    if ACCOUNT:
        shutil.chown(folder, **ACCOUNT)
    return folder


class Postgres:
    def __init__(self, fsync=False):
        self.folder, self.port, self.fsync = _folder(), free_port(), fsync
        self.url = f"postgresql://sayso@127.0.0.1:{self.port}/postgres"

    def _run(self, program, *arguments):
        command = [POSTGRES / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, check=True, capture_output=True, cwd=self.folder, **ACCOUNT)

    def __enter__(self):
        self._run("initdb", "--no-sync", "--auth=trust", "--username=sayso", "--encoding=UTF8", "--no-locale")
        self.start()
        return self

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -N 300 -c fsync={self.fsync}"
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "-o", options)

    def crash(self):
        """Stop with no checkpoint, so that the next start must recover from the log."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def __exit__(self, *error):
        with contextlib.suppress(subprocess.CalledProcessError):
            self.crash()
        shutil.rmtree(self.folder)

    def new_store(self):
        return f"{self.url}?schema=s{os.urandom(6).hex()}"


@contextlib.contextmanager
def pgbouncer(server):
    """The port of a transaction pooler in front of `server`."""
    folder, port = _folder(), free_port()
    (folder / "ini").write_text(
        f"[databases]\npostgres = host=127.0.0.1 port={server.port} user=sayso\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
    )
    process = subprocess.Popen([PGBOUNCER, "--quiet", folder / "ini"], **ACCOUNT)
    try:
        for _ in range(200):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        yield port
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(folder)


class Relay:
    """Passes bytes to a port. `trap(data, towards_server)` may say "cut" the link or "drop" the data."""

    def __init__(self, port):
        self.trap = lambda data, towards_server: None
        self._target, self._open = port, set()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._server.accept()[0]
                try:
                    server = socket.create_connection(("127.0.0.1", self._target))
                except OSError:
                    client.close()
                    continue
                for ends in ((client, server, True), (server, client, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._open.add(ends[0])
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, sink, towards_server):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and (fate := self.trap(data, towards_server)) != "cut":
                if fate != "drop":
                    sink.sendall(data)
        self._open.discard(source)
        self._end(source, sink)
        source.close()

    def _end(self, *ends):
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def cut_all(self):
        self._end(*list(self._open))

    def close(self):
        self._end(self._server)
        self._server.close()
        self.cut_all()
