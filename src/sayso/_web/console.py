"""The state that one console keeps from request to request."""

from __future__ import annotations

import hmac
from concurrent.futures import ThreadPoolExecutor

from sayso._api.access_tokens import Token, new_link_token
from sayso._api.console_queries import ConsoleQueries
from sayso._api.inbox_queries import InboxQueries
from sayso._api.records import store_with_policy
from sayso._api.store import Store
from sayso._gateway import Gateway, Policy, Watched
from sayso._http.origins import origin_of
from sayso._telemetry import process as telemetry
from sayso._web.background import Indexer, SpendCounter, Verifier
from sayso._web.forms import SentForms
from sayso._web.logins import Logins

#: How many calls are worked on at once. One that waits for a person or a limit takes no thread.
_CALL_THREADS = 32


class Console:
    """The store, policy, threads and logins of one `sayso serve`.

    `url` is where people reach it, if not on loopback. With `link`, it makes a secret for a sign-in link,
    which lets whoever opens it approve as this account.
    """

    def __init__(
        self, store: str | None, policy: str | None, url: str | None = None, link: bool = True
    ) -> None:
        self.origin = None if url is None else origin_of(url)
        self.watched = None if policy is None else Watched(policy)
        self.store = store_with_policy(store, self.watched.path if self.watched else None)
        self.queries = ConsoleQueries(self.store)
        self.queries.open()
        self.inbox = InboxQueries(self.store)
        # Calls have their own connection and threads, so that they and the pages never wait on each other.
        self.gateway = (
            Gateway.open(self.watched, store, listeners=telemetry.listeners()) if self.watched else None
        )
        self.call_threads = ThreadPoolExecutor(_CALL_THREADS, "sayso-call")
        self.page_threads = ThreadPoolExecutor(16, "sayso-page")
        self.is_stopping = False
        self.logins = Logins()
        self.sent_forms = SentForms(self.queries)
        secret, self._link_token = new_link_token()
        self.link_secret = secret if link else None
        # A Store has its own connection, so background work never keeps a page waiting.
        self.indexer = Indexer(ConsoleQueries(Store(store)))
        self.spend_counter = SpendCounter(ConsoleQueries(Store(store)))
        self.verifier = Verifier(store)

    def policy(self) -> Policy | None:
        return self.watched.current() if self.watched else None

    def identify(self, secret: str) -> Token | None:
        if self.link_secret and hmac.compare_digest(secret.encode(), self.link_secret.encode()):
            return self._link_token
        return self.queries.token(secret)

    def close(self) -> None:
        for work in (self.verifier, self.indexer, self.spend_counter):
            work.stop()
        for threads in (self.call_threads, self.page_threads):
            threads.shutdown(cancel_futures=True)
        if self.gateway:
            self.gateway.close()
        self.store.close()
