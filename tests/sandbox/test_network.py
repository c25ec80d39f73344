"""The proxy, the session's own network, and the ports between it and the machine.

A request for another host goes to the test's server, which stands in as the person's own proxy.
"""

import io
import socket
import sys
import urllib.request
import zipfile

import pytest
from sandbox.scratch import CODING, eventually, free_port, write

CURL = "curl -sS --max-time 20"


@pytest.fixture
def internet(server, monkeypatch):
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{server.port}")
    return server


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def fetched(box):
    return [(call.args["url"], call.effect, call.session) for call in box.calls("fetch")]


def test_the_proxy_applies_the_fetch_rules_and_records_each_decision(box, internet):
    box.govern(CODING + 'allow = ["fetch(*.docs.test)"]\ndeny = ["fetch(a.docs.test/private)"]')
    done = box.script(
        f"{CURL} -d body http://a.docs.test/page; {CURL} -p http://b.docs.test:443/inside\n"
        f"{CURL} http://a.docs.test/x/../private; {CURL} https://a.docs.test/; {CURL} https://other.test/"
    )
    assert internet.seen == ["POST http://a.docs.test/page body", "CONNECT b.docs.test:443", "GET /inside"]
    assert fetched(box) == [
        ("http://a.docs.test/page", "allow", "s1"),
        ("https://b.docs.test/", "allow", "s1"),
        ("http://a.docs.test/private", "deny", "s1"),
        ("https://a.docs.test/", "deny", "s1"),
        ("https://other.test/", "deny", "s1"),
    ]
    # Over https, curl shows only the proxy's status.
    assert "stopped a connection to other.test" in done.stderr and "fetch(other.test)" in done.stderr


def test_a_halt_closes_the_proxy_to_what_still_runs(box, internet):
    box.govern(CODING + 'allow = ["fetch(docs.test)"]')
    box.script(f"(until [ -e go ]; do sleep 0.05; done; {CURL} http://docs.test/) >/dev/null 2>&1 &")
    box.guard.store.halt(reason="enough")
    write(box.project / "go")
    assert "enough" in eventually(lambda: box.calls("fetch"))[0].error and internet.seen == []


def test_an_approved_curl_in_a_confined_line_reaches_its_host_for_that_line_alone(box, internet):
    box.govern(CODING, approver=lambda request: True)
    assert box.script("cat", " < <(curl -s http://docs.test/a)").stdout == "served"
    box.script(f"{CURL} http://docs.test/b")
    assert internet.seen == ["GET http://docs.test/a"]


def test_the_machines_ports_are_closed_unless_an_allow_names_one(box, server):
    url = f"http://localhost:{server.port}/"
    box.govern('extends = ["coding", "localhost"]\nallow = ["fetch(*)"]')
    assert f'"fetch(localhost:{server.port})"' in box.script(f"{CURL} {url}").stderr
    for host in ("localhost", "127.0.0.1", "2130706433", "0.0.0.0", "a.localhost"):
        box.script(f"{CURL} --noproxy '' http://{host}:{server.port}/")
    assert server.seen == [] and {effect for _, effect, _ in fetched(box)} == {"deny"}

    box.govern(CODING + f'allow = ["fetch(localhost:{server.port})"]')
    assert box.script(f"{CURL} http://127.0.0.1:{server.port}/").stdout == "served"
    assert fetched(box)[-1] == (url, "allow", "s1")


@pytest.mark.parametrize("presets", ['"coding"', '"coding", "localhost"'])
def test_a_dev_server_answers_the_next_command_and_with_localhost_the_machine(box, presets):
    box.govern(f"extends = [{presets}]")
    port = free_port()
    url = f"http://localhost:{port}/README.md"
    box.script(f"{sys.executable} -m http.server -b 127.0.0.1 {port} & echo $! > pid")
    assert eventually(lambda: box.script(f"{CURL} {url}").stdout) == "hello\n"
    assert box.script(f"{CURL} {url}", session="another").stdout == ""
    if "localhost" in presets:
        assert urllib.request.urlopen(url).read() == b"hello\n"
        assert box.ok(f"curl -s {url}") == "hello\n"
    else:
        assert not answers(port)
    assert (box.project / "pid").read_text() in box.ok("pgrep -f http.server")
    box.ok("kill $(cat pid)")
    eventually(lambda: not answers(port) and not box.script(f"{CURL} {url}").stdout)


def test_what_still_runs_ends_with_the_session(box):
    box.govern('extends = ["coding", "localhost"]')
    port = free_port()
    box.script(f"{sys.executable} -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 &")
    eventually(lambda: answers(port))
    box.guard.close()
    assert not answers(port)


def wheel():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("tiny.py", "print('tiny works')")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr(
            "tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr("tiny-1.dist-info/RECORD", "")
    return data.getvalue()


def test_with_packages_an_install_reaches_the_persons_own_registry_and_a_script_does_not(box, server):
    name = "tiny-1-py3-none-any.whl"
    server.files = {"/simple/tiny/": f'<a href="/{name}">{name}</a>'.encode(), f"/{name}": wheel()}
    index = f"http://me:hunter2@127.0.0.1:{server.port}/simple"
    write(box.home / ".config/pip/pip.conf", f"[global]\nindex-url = {index}\nproxy-password = hunter2\n")
    write(box.project / "requirements.txt", "tiny\n")
    install = f"{sys.executable} -m pip install -q --retries 0 --target lib -r requirements.txt"
    assert box.run(install).returncode != 0 and server.seen == []

    box.govern('extends = ["coding", "packages"]')
    done = box.script("cat ~/.config/pip/pip.conf", f"; {install}")
    assert (box.project / "lib/tiny.py").exists(), done.stderr
    assert done.stdout == f"[global]\nindex-url = {index.replace('me:hunter2@', '')}\n"
    assert box.script(f"{CURL} http://127.0.0.1:{server.port}/").stdout == ""


def test_the_proxy_passes_on_no_malformed_request(box, internet):
    box.govern(CODING + 'allow = ["fetch(*.test)"]')
    done = box.script(f"{CURL} -H 'A/b: c' http://docs.test/; {CURL} http://{'a' * 64}.test/")
    assert done.stdout == "sayso: a header is malformed\nsayso: the address can't be understood\n"
    assert internet.seen == []
