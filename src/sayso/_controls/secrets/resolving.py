"""Replacing references by values, for the tools and hosts that may receive them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, AnyStr

from sayso._call.io import IO
from sayso._call.settings import Settings
from sayso._controls.secrets import fields, sources
from sayso._model.call import NO_SCOPE, Scope
from sayso._model.errors import Denied, SaysoError
from sayso._model.references import BEARER, FIELD, OPENING, name_in, reference
from sayso._model.values import plain
from sayso._policy.policy import Policy
from sayso._policy.receivers import is_among, is_towards
from sayso._policy.tables.secrets import Secret
from sayso._scan.values import Walk


async def resolve_in_headers(settings: Settings, tool: str, headers: Any, url: str, io: IO) -> Any:
    """A copy of headers that go to `url`, with their references resolved for `tool`. Raises Denied.

    A secret whose `hosts` cover the URL needs no `tools`. References inside longer text are resolved too,
    which is safe only because the operator wrote that text.
    """
    supply = Supply(settings, settings.policy(False), tool, NO_SCOPE, io, (url,))
    supply.by_host = True
    finder = _Replace({}, within=True)
    finder.mask(headers)
    return replaced(headers, {name: await supply.value(name) for name in finder.names}, within=True)


class Supply:
    """Gives one tool the secrets that it may receive. `urls` are the addresses that it is known to reach."""

    #: Whether the request is sayso's own, so that `urls` is sure to be all that it reaches.
    by_host = False

    def __init__(
        self, settings: Settings, policy: Policy, tool: str, scope: Scope, io: IO, urls: Iterable[Any] = ()
    ) -> None:
        self._settings, self._policy, self._tool = settings, policy, tool
        self._scope, self._io, self._urls = scope, io, list(urls)

    async def value(self, name: str, *, quietly: bool = False) -> Any:
        """A secret's value. With `quietly`, only `sources.QUIET` are read, and the others give None."""
        try:
            if name.startswith(FIELD):
                field = await self._io.run(fields.load, self._settings.database, name, self._scope.tenant)
                self._permit(name, field.tools, field.hosts)
                return field.value
            secret = self.listed(name)
            self._permit(name, secret.tools, secret.hosts)
            if quietly and secret.source not in sources.QUIET:
                return None
            return await sources.value_of(self._settings, self._policy, secret, self._scope, self._io)
        except Denied:
            raise
        except SaysoError as error:
            raise Denied(f"The secret {name} can't be read: {error}.") from None

    def listed(self, name: str) -> Secret:
        for secret in self._policy.secrets[::-1]:
            if secret.name == name and secret.source != "result_of":
                return secret
        raise Denied(f"The secret {name} is unknown: the policy lists no source for it as [secret.{name}].")

    def _permit(self, name: str, tools: tuple[str, ...], hosts: tuple[str, ...]) -> None:
        if not (is_among(self._tool, tools) or (self.by_host and hosts)):
            allowed = f"only {', '.join(tools)}" if tools else "no tool"
            raise Denied(f"The tool {self._tool} may not receive the secret {name}: {allowed} may.")
        if hosts and not all(isinstance(url, str) and is_towards(url, hosts) for url in self._urls):
            raise Denied(f"The secret {name} may go only to {', '.join(hosts)}.")


def replaced(value: Any, values: Mapping[str, Any], within: bool = False) -> Any:
    """A copy of `value`, with `values` in place of their references."""
    try:
        return _Replace(values, within).mask(value)
    except SaysoError:
        pass
    raise Denied("A reference to a secret stands in an object that can't be copied; pass it as an argument.")


class _Replace(Walk):
    """Replaces references, and notes in `names` those that it has no value for."""

    def __init__(self, values: Mapping[str, Any], within: bool) -> None:
        super().__init__(lambda value: plain(value) is value)
        self._values, self._within = values, within
        self.names: dict[str, None] = {}

    def _mapping(self, mapping: dict[Any, Any], depth: int, *, keys: bool = True) -> dict[Any, Any]:
        return super()._mapping(mapping, depth, keys=False)

    def _value(self, name: str) -> Any:
        if name not in self._values:
            self.names[name] = None
        return self._values.get(name, reference(name))

    def text(self, text: AnyStr, key: str) -> AnyStr:
        if not isinstance(text, str):
            return text
        if (name := name_in(text)) is not None:
            value: Any = self._value(name)
            return f"{BEARER}{value}" if text.startswith(BEARER) else value
        if not (self._within and OPENING in text):
            return text
        done, *pieces = text.split(OPENING)
        for piece in pieces:
            inner, end, rest = piece.partition(">")
            name = name_in(OPENING + inner + end)
            done += OPENING + piece if name is None else f"{self._value(name)}{rest}"
        return done
