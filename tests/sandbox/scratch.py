"""A scratch project and a loopback server, which are all that the sandbox's tests aim at."""

import http.server
import os
import socket
import subprocess
import threading
import time

from sayso import Guard

SANDBOX = "\n[sandbox]\nenabled = true\n"
CODING = 'extends = ["coding"]\n'


def write(path, text="", mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if mode:
        path.chmod(mode)
    return path


def git(folder, *arguments, **options):
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(test, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := test()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Box:
    def __init__(self, home):
        self.home, self.project = home, home / "project"
        write(home / ".gitconfig", "[user]\nname = A\nemail = a@example.org\n")
        write(self.project / "README.md", "hello\n")
        git(self.project, "init", "-qb", "work")
        self.guard = None
        self.govern(CODING)
        git(self.project, "add", "-A")
        git(self.project, "commit", "-qm", "Start")

    def govern(self, policy, sandbox=SANDBOX, **options):
        if self.guard:
            self.guard.close()
        self.guard = Guard(write(self.project / "sayso.toml", policy + sandbox), **options)

    def run(self, command, cwd=None, session="s1", **options):
        with self.guard.run(session=session):
            return self.guard.shell(command, cwd=cwd or self.project, **{"timeout": 60, **options})

    def ok(self, command, **options):
        done = self.run(command, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def script(self, text, then="", **options):
        """Runs text that sayso never sees, as a script of the project's."""
        write(self.project / "script.sh", text)
        return self.run(f"bash script.sh{then}", **options)

    def calls(self, tool):
        return list(self.guard.store.calls(tool=tool))


class Server(http.server.ThreadingHTTPServer):
    """Answers every request, also as a proxy would. `seen` has the line of each."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.seen, self.files = self.server_port, [], {}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.seen.append(f"{self.command} {self.path} {sent}".strip())
        body = self.server.files.get(self.path, b"served")
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def do_CONNECT(self):
        self.server.seen.append(f"CONNECT {self.path}")
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = False

    def log_message(self, *arguments):
        pass


def files_in(folder):
    return sorted(
        os.path.relpath(os.path.join(parent, name), folder)
        for parent, _, names in os.walk(folder)
        for name in names
        if ".git" not in os.path.relpath(parent, folder).split("/")
    )
