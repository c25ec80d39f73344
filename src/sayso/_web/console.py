"""What one server keeps from request to request."""

from __future__ import annotations

import hmac
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from sayso._api.store import Store
from sayso._call.settings import Settings
from sayso._model.errors import InputError
from sayso._model.system import user_name
from sayso._model.text import url_host
from sayso._model.times import moment
from sayso._policy.watch import Watched
from sayso._store import tokens
from sayso._store.database import connect
from sayso._store.tokens import Token
from sayso._web.logins import Logins
from sayso._web.upkeep import Index, Spending, Verifier

LOOPBACK = ("127.0.0.1", "localhost", "::1")
#: Each call that waits for approval holds a thread. Past this many, further calls queue.
_MOST_CALLS = 512


def origin_of(url: str) -> str:
    """The scheme, host and port of a server's address, as a browser spells them."""
    try:
        parts = urlsplit(url.strip().lower())
        port = "" if parts.port in (None, {"http": 80, "https": 443}[parts.scheme]) else f":{parts.port}"
        host = (parts.hostname or "").encode("idna").decode()
        if host and not (parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc):
            return f"{parts.scheme}://{url_host(host)}{port}"
    except (ValueError, KeyError):
        pass
    raise InputError("a console's address is a scheme and a host, with no path: https://sayso.example.com")


class Console:
    """`url` is where people reach it, if not on loopback. With `link`, one secret stands for the account."""

    def __init__(
        self, store: str | None, policy: str | None, url: str | None = None, link: bool = True
    ) -> None:
        self.origin = None if url is None else origin_of(url)
        self.watched = None if policy is None else Watched(policy)
        self.store = Store(store)
        # It says whom to tell of an answer.
        self.store._policy = self.watched.path if self.watched else None
        self.database = self.store._database
        self.database.key()
        # Calls have their own connection and threads, so that they and the pages never wait on each other.
        self.settings = Settings(self.watched.current, connect(store)) if self.watched else None
        self.call_threads = ThreadPoolExecutor(_MOST_CALLS, "sayso-call")
        self.page_threads = ThreadPoolExecutor(16, "sayso-page")
        self.is_stopping = False
        self.logins = Logins()
        self.link_secret = tokens.new_secret() if link else None
        self._account = Token(
            name="sign-in link",
            kind="approver",
            user=user_name(),
            roles=(),
            tenant=None,
            agent=None,
            by=user_name(),
            time=moment(time.time()),
        )
        self.index = Index(connect(store))
        self.spending = Spending(connect(store))
        self.verifier = Verifier(store)

    def identify(self, secret: str) -> Token | None:
        if self.link_secret and hmac.compare_digest(secret.encode(), self.link_secret.encode()):
            return self._account
        return self.database.read(tokens.identify, secret)

    def close(self) -> None:
        for work in (self.verifier, self.index, self.spending):
            work.stop()
        for threads in (self.call_threads, self.page_threads):
            threads.shutdown(cancel_futures=True)
        if self.settings:
            self.settings.database.close()
        self.store.close()
