import asyncio
import importlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import sayso

pytestmark = pytest.mark.both_stores

KEY = "correct-horse"
HEADERS = {
    "Authorization": "<inject:bearer-credential>",
    "X-Key": "<inject:credential>",
    "X-Part": "a <inject:credential>",
}
FILLED = {**HEADERS, "Authorization": f"Bearer {KEY}", "X-Key": KEY}


def test_whole_values_are_filled_in_a_new_mapping():
    given = {**HEADERS, b"raw": b"<inject:credential>", "n": 1}
    filled = sayso.inject_credential(given, KEY, url="https://API.example.com./v1", hosts=["api.example.com"])
    assert filled == {**FILLED, b"raw": KEY.encode(), "n": 1} and given["X-Key"] == "<inject:credential>"


@pytest.mark.parametrize(
    ("host", "url", "own"),
    [
        ("*.example.com", "https://a.b.example.com:8443/", True),
        ("example.com:443", "https://example.com/", True),
        ("http://example.com", "http://example.com/", True),
        ("[::1]:8", "http://[::1]:8/", True),
        ("*.example.com", "https://badexample.com/", False),
        ("example.com", "https://example.com.example.org/", False),
        ("example.com", "https://a.example.com/", False),
        ("example.com", "http://example.com/", False),
        ("example.com:443", "https://example.com:444/", False),
        ("example.com", "https://example.com@example.org/", False),
        ("example.com", "https://example.org\\@example.com/", False),
        ("example.com", "https://example.org/?https://example.com/", False),
        ("example.com", "example.com", False),
    ],
)
def test_only_towards_the_keys_own_host(host, url, own):
    filled = sayso.inject_credential(HEADERS, KEY, url=url, hosts=host)
    assert filled == (FILLED if own else HEADERS) and filled is not HEADERS


def test_a_key_that_would_break_a_header_is_refused_unquoted():
    with pytest.raises(sayso.InputError) as caught:
        sayso.inject_credential(HEADERS, f"{KEY}\r\nX: y", url="https://example.com", hosts="example.com")
    assert KEY not in str(caught.value)


@pytest.fixture
def servers():
    """Two on loopback. Each notes the headers that it gets, and redirects to its path's query."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append({name: self.headers[name] for name in HEADERS})
            onward = self.path.partition("?")[2]
            self.send_response(302 if onward else 200)
            self.send_header("Location", onward)
            self.end_headers()
            self.wfile.write(f"you sent {self.headers['X-Key']}".encode())

        def log_message(self, *args):
            pass

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as own,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as other,
    ):
        for server in (own, other):
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{own.server_port}", f"127.0.0.1:{other.server_port}", seen
        own.shutdown(), other.shutdown()


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
@pytest.mark.parametrize("looping", [False, True])
def test_the_auth_follows_redirects_without_taking_the_key_along(
    make_guard, monkeypatch, servers, library, looping
):
    own, other, seen = servers
    monkeypatch.setenv("API_KEY", KEY)
    httpx = importlib.import_module(library)
    auth = make_guard(f'[secret.api]\nenv = "API_KEY"\nhosts = "{own}"').auth("api")
    options = {"auth": auth, "headers": HEADERS, "follow_redirects": True, "trust_env": False}
    url = f"http://{own}/?http://{own}/?http://{other}/"

    async def get():
        async with httpx.AsyncClient(**options) as client:
            return await client.get(url)

    response = asyncio.run(get()) if looping else httpx.get(url, **options)
    assert seen == [FILLED, FILLED, {**HEADERS, "Authorization": None}]
    assert response.history[0].request.headers["X-Key"] == "<inject:credential>"


def test_inside_a_tool_the_auth_obeys_tools_and_the_key_does_not_come_back(make_guard, servers):
    import httpx

    own, _, seen = servers
    text = f'default = "allow"\n[secret.api]\nresolver = true\nhosts = "{own}"\ntools = "get"'
    guard = make_guard(text, resolver=lambda name, scope: KEY)

    def get():
        return httpx.get(f"http://{own}/", headers=HEADERS, auth=guard.auth("api"), trust_env=False).text

    assert guard.tool(get)() == "you sent [masked:secret]"
    with pytest.raises(sayso.Denied, match="may not receive"):
        guard.tool(get, name="other")()
    assert seen == [FILLED]
