"""Which addresses are ordinary services on this machine, as opposed to remote ones and control planes."""

from __future__ import annotations

import os
import re
from urllib.parse import unquote

from sayso._analysis import urls
from sayso._analysis.shell.parts import Danger, Objection
from sayso._model import own_ports

_HOST = r"localhost|127(\.(0|[1-9]\d{0,2})){3}|\[::1\]"
#: Only plain spellings count, since clients disagree on odd ones. A request to 0.0.0.0 stays here too.
_URL = re.compile(
    rf"(https?://)?({_HOST}|0\.0\.0\.0)(:\d{{1,5}})?([/?#][^\t-\r\\]*)?", re.ASCII | re.IGNORECASE
)
_LISTENING = re.compile(rf"({_HOST})(:\d{{1,5}})?|::1", re.ASCII)
#: Services that run code or hand out secrets for whoever can reach them, and proxies, by their usual ports.
_CONTROL_PORTS = {
    **dict.fromkeys((2375, 2376, 2377, 4243), "Docker's API"),
    **dict.fromkeys((2379, 6443, 10250, 16443), "Kubernetes"),
    **dict.fromkeys((9222, 9229), "a debugger"),
    **dict.fromkeys((1080, 3128, 8118), "a proxy"),
    2019: "Caddy's admin API",
    4646: "Nomad",
    8200: "Vault",
    8500: "Consul",
}
_DOCKER_PATH = re.compile(
    r"/(v\d+\.\d+(\.\d+)?/(containers|images|volumes|exec|build|networks|libpod|info|version|_ping)\b"
    r"|(containers|images|volumes|networks)/(json|create|prune)\b|containers/[^/]+/(exec|start|kill|archive)\b)"
)
_KUBERNETES_PATH = re.compile(r"/(api/v1/(namespaces|pods|secrets|nodes)|apis/[\w.]+/v\d)\b")
#: A dev server hands out the project's files, so a request can stand in for a read that a rule would stop.
_PRIVATE_FILE = re.compile(r"/\.(?!well-known/)|/@fs/|\.(env|pem|key|p12|pfx|tfstate)\b")


def is_loopback(address: str) -> bool:
    """Say whether a server that listens at `host` or `host:port` can be reached from this machine alone."""
    return _LISTENING.fullmatch(address) is not None


def control_plane(port: int) -> str | None:
    """Return the name of the service that no agent should reach on this port, if there is one."""
    if own_ports.includes(port):
        return "sayso's own server"
    if os.environ.get("DOCKER_HOST", "").rstrip("/").endswith(f":{port}"):
        return "Docker's API"
    return _CONTROL_PORTS.get(port)


def objection(url: str) -> Objection | None:
    """Return why a request isn't one to an ordinary local service, or None if it is."""
    if not _URL.fullmatch(url):
        return Objection("uses the network")
    for address in urls.readings(url if "://" in url.partition("?")[0] else f"http://{url}"):
        if address is None or address.port is None:
            return Objection("uses the network")
        path = unquote(address.path.partition("?")[0]).lower()
        service = control_plane(address.port)
        service = service or (_DOCKER_PATH.match(path) and "Docker's API")
        service = service or (_KUBERNETES_PATH.match(path) and "Kubernetes")
        if service:
            return Danger(f"may reach {service}")
        if _PRIVATE_FILE.search(path):
            return Objection("may fetch a hidden file or a key")
    return None
