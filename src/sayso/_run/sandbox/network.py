"""Applying the `fetch` rules to all that confined code asks of the network."""

from __future__ import annotations

import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from sayso._analysis import urls
from sayso._analysis.urls import Address
from sayso._model.call import Call, Scope
from sayso._model.errors import Denied, SaysoError
from sayso._model.text import shorten, visible
from sayso._policy import patterns
from sayso._policy.match import globs
from sayso._policy.match.addresses import UrlPattern
from sayso._policy.policy import Policy
from sayso._policy.prompt import prompt_for
from sayso._run.sandbox import proxy
from sayso._run.sandbox.namespaces import Namespaces
from sayso._run.sandbox.ports import Ports
from sayso._run.sandbox.tickets import Ticket
from sayso._scan.record import mask_text

#: Puts a call through the pipeline, with nobody to ask. The third argument is its tool, or else the reason
#: for which it is refused. A refusal is raised.
Submit = Callable[["Caller", Call, Callable[[], Any] | str], object]
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


class Caller(NamedTuple):
    """The session's latest command, whose policy and scope stand for all that runs in the session."""

    policy: Policy
    ticket: Ticket

    def call(self, tool: str, args: dict[str, str], allow: tuple[str, ...] = ()) -> Call:
        scope = Scope(**self.ticket.scope)
        return Call(tool, args, scope.replace(allow=(*scope.allow, *allow)), workspace=self.ticket.workspace)


class Network:
    """A session's proxy and ports. `tell` is called with a note for the model about each refusal."""

    caller: Caller

    def __init__(self, namespaces: Namespaces, submit: Submit, tell: Callable[[str], None]) -> None:
        self._submit, self._tell = submit, tell
        #: Further `fetch` patterns, by the id of the running call that has them.
        self.granted: dict[str, list[str]] = {}
        self._ports = Ports(namespaces)
        self.proxy_port = self._ports.proxy_port
        proxy.serve(self._ports.proxy, partial(proxy.Request, fetch=self._fetch))

    def _allow(self) -> tuple[str, ...]:
        return tuple(pattern for granted in list(self.granted.values()) for pattern in granted)

    def _named_ports(self) -> dict[int, str]:
        """The machine's ports that an allow names, each with the name that it gives the machine."""
        allowing = [rule.pattern for rule in self.caller.policy.index.rules if not rule.strict]
        allowing += map(patterns.cached, self.caller.call("fetch", {}, self._allow()).scope.allow)
        return {
            it.port: it.host[0]
            for it in allowing
            if isinstance(it, UrlPattern) and it.port and len(it.host) == 1 and it.host[0] in _LOOPBACK
        }

    def forward_inward(self) -> None:
        self._ports.open_inward(self._named_ports(), self._connect_to_machine)

    def forward_outward(self) -> None:
        self._ports.open_outward(self._is_open_to_machine)

    def has_outward_ports(self) -> bool:
        return self._ports.has_outward()

    def _is_open_to_machine(self, port: int) -> bool:
        call = self.caller.call("fetch", {"url": f"http://localhost:{port}/"})
        return self.caller.policy.decide(call, seen=self.caller.ticket.seen).effect == "allow"

    def _connect_to_machine(self, port: int) -> socket.socket:
        return self._fetch(f"http://{self._named_ports().get(port, 'localhost')}:{port}/", True).socket

    def report_closed_ports(self) -> None:
        """Record the connections to the machine's ports that found nothing, since no rule names them."""
        for port in sorted(self._ports.refused() - self._named_ports().keys()):
            with suppress(proxy.Stopped):
                self._fetch(f"http://localhost:{port}/", True)

    def _fetch(self, url: str, is_tunnel: bool) -> proxy.Upstream:
        address = urls.readings(url)[0]
        assert address is not None
        is_local = proxy.is_this_machine(address.host)
        opened: list[proxy.Upstream] = []
        failures: list[Exception] = []

        def connect() -> None:
            try:
                opened.append(proxy.Upstream(address, is_local=is_local))
            except (OSError, proxy.Stopped) as error:
                failures.append(error)
                raise

        caller, objection = self.caller, self._objection(address, is_local, is_tunnel)
        call = caller.call("fetch", {"url": url}, self._allow())
        try:
            self._submit(caller, call, objection or connect)
        except (SaysoError, OSError, proxy.Stopped) as error:
            if failures and isinstance(failures[0], OSError):
                raise failures[0] from None
            target = (
                address.host
                if address.port == urls.PORTS.get(address.scheme)
                else f"{address.host}:{address.port}"
            )
            why = str(failures[0] if failures else error)
            if isinstance(error, Denied) and error.decision and error.decision.effect == "ask":
                why = mask_text(prompt_for(caller.policy, call, error.decision))
            self._tell(f"the sandbox stopped a connection to {target}: {visible(shorten(why, 400))}")
            raise proxy.Stopped(why) from None
        return opened[0]

    def _objection(self, address: Address, is_local: bool, is_tunnel: bool) -> str | None:
        """Say why a request is refused though the rules might allow it."""
        if is_local and (address.host not in _LOOPBACK or address.port not in self._named_ports()):
            return (
                "confined code reaches only those of this machine's ports that an allow names; a person "
                f'can add "fetch(localhost:{address.port})" to `allow` in the policy'
            )
        for rule in self.caller.policy.index.rules if is_tunnel else ():
            it = rule.pattern
            if not rule.strict or rule.observe or not isinstance(it, UrlPattern):
                continue
            if it.path and globs.fits(it.host, address.host):
                return f"its path can't be seen, and may match the rule `{it.text}` ({rule.rule.origin})"
        return None
