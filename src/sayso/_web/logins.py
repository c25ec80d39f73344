"""Who is signed in. A cookie has a login's id and no token, and logins end with the process."""

from __future__ import annotations

import secrets
import threading
import time
from dataclasses import dataclass, field

LIFETIME = 7 * 24 * 3600
_MOST_PER_TOKEN = 50


@dataclass
class Login:
    """One signed-in browser.

    `secret` is its token's, and is looked up on each request, so that revoking the token ends the login.
    """

    secret: str = field(repr=False)
    id: str = field(default_factory=secrets.token_urlsafe, repr=False)
    csrf_token: str = field(default_factory=secrets.token_urlsafe, repr=False)
    expires: float = field(default_factory=lambda: time.time() + LIFETIME)
    #: The message about the last action, for the next page to show.
    notice: str | None = None


class Logins:
    """The current logins. When a token has too many, its oldest ones end."""

    def __init__(self) -> None:
        self._logins: dict[str, Login] = {}
        self._lock = threading.Lock()

    def start(self, secret: str) -> Login:
        login = Login(secret)
        with self._lock:
            for old in [it for it in self._logins.values() if it.secret == secret][:-_MOST_PER_TOKEN]:
                del self._logins[old.id]
            self._logins[login.id] = login
        return login

    def find(self, id: str) -> Login | None:
        login = self._logins.get(id)
        return login if login and login.expires > time.time() else None

    def end(self, login: Login) -> None:
        with self._lock:
            self._logins.pop(login.id, None)
