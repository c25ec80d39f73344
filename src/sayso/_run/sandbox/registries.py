"""The package registries that the person's own tools are set to use.

The tools' settings often hold tokens, so the policy hides them. A confined tool gets a copy that has only
the addresses, without their passwords. A project's own settings name no registry here, since the agent can
write them.
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import tomlkit

from sayso._analysis import urls
from sayso._model.errors import InputError
from sayso._text.files import read_text

_LARGEST = 2**20
_URL = re.compile(r"https?://[^\s\"',|]+")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_HARMLESS_KEY = re.compile(
    r"(@[\w.-]+:)?registry|npmRegistryServer|(extra-)?index(-url)?|url|find-links|trusted-host|cert|cafile"
    r"|replace-with|default|name|explicit|protocol|offline|no-index|GOPROXY|GOSUMDB|GOFLAGS",
    re.IGNORECASE,
)


class Ecosystem(NamedTuple):
    """`files` start at the home folder or the root, and `~/.config` and `~/.cargo` may have been moved."""

    programs: str
    files: str
    variables: str
    hosts: str


_ECOSYSTEMS = (
    Ecosystem(
        "npm npx pnpm pnpx yarn bun bunx corepack",
        "~/.npmrc ~/.yarnrc ~/.yarnrc.yml ~/.bunfig.toml ~/.config/pnpm/rc /etc/npmrc $NPM_CONFIG_USERCONFIG",
        "npm_config_registry NPM_CONFIG_REGISTRY YARN_REGISTRY YARN_NPM_REGISTRY_SERVER "
        "COREPACK_NPM_REGISTRY",
        "registry.npmjs.org registry.yarnpkg.com",
    ),
    Ecosystem(
        "pip pip3 python python3 uv uvx pipx poetry pdm pipenv hatch",
        "~/.config/pip/pip.conf ~/.pip/pip.conf /etc/pip.conf /etc/xdg/pip/pip.conf $PIP_CONFIG_FILE "
        "~/.config/uv/uv.toml /etc/uv/uv.toml",
        "PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL",
        "pypi.org files.pythonhosted.org",
    ),
    Ecosystem("cargo", "~/.cargo/config.toml", "", "index.crates.io static.crates.io"),
    Ecosystem("go", "~/.config/go/env", "GOPROXY", "proxy.golang.org sum.golang.org"),
    Ecosystem("bundle gem", "", "", "rubygems.org index.rubygems.org"),
    Ecosystem("composer", "", "", "repo.packagist.org"),
    Ecosystem("mvn gradle mvnw gradlew", "", "", "repo.maven.apache.org repo1.maven.org plugins.gradle.org"),
    Ecosystem("dotnet", "", "", "api.nuget.org"),
)


class Registries:
    """What the package tools among a line's programs need.

    copies     The text to show in place of each settings file.
    variables  The variables that name a registry, without their passwords.
    allow      A `fetch` pattern for each registry.
    """

    def __init__(self, programs: list[str], home: str, environment: Mapping[str, str]) -> None:
        self.copies: dict[str, str] = {}
        self.variables: dict[str, str] = {}
        self.allow: list[str] = []
        names = {re.sub(r"(?<=\d)\.\d+$", "", program) for program in programs}
        for ecosystem in _ECOSYSTEMS:
            if names.isdisjoint(ecosystem.programs.split()):
                continue
            for path in _paths(ecosystem.files, home, environment):
                with suppress(InputError, tomllib.TOMLDecodeError):
                    self.copies[path] = _without_secrets(path, read_text(path, _LARGEST))
            for name in filter(environment.get, ecosystem.variables.split()):
                self.variables[name] = _LOGIN.sub("", environment[name])
            self.allow += [f"fetch(https://{host})" for host in ecosystem.hosts.split()]
        for url in _URL.findall(" ".join([*self.copies.values(), *self.variables.values()])):
            self.allow += [f"fetch({it.host}:{it.port})" for it in urls.readings(url) if it]


def _paths(files: str, home: str, environment: Mapping[str, str]) -> Iterator[str]:
    config = environment.get("XDG_CONFIG_HOME") or f"{home}/.config"
    cargo = environment.get("CARGO_HOME") or f"{home}/.cargo"
    for file in files.split():
        for start, folder in (("~/.config", config), ("~/.cargo", cargo), ("~", home), ("/", "/")):
            if file.startswith(start):
                yield folder + file.removeprefix(start)
                break
        else:
            yield from filter(None, [environment.get(file[1:])])


def _without_secrets(path: str, text: str) -> str:
    if path.endswith(".toml"):
        return tomlkit.dumps(_harmless(tomllib.loads(text)))
    kept, keeps = [], False
    for line in text.splitlines():
        # An indented address continues the value above it.
        continues = keeps and line[:1].isspace() and _URL.fullmatch(line.strip())
        key = re.match(r"\s*\"?((?:@[\w.-]+:)?[\w-]+)\"?\s*[=:\s]", line)
        keeps = bool(continues or (key and _HARMLESS_KEY.fullmatch(key[1])))
        if keeps or re.fullmatch(r"\[[\w:-]+\]\s*", line):
            kept.append(_LOGIN.sub("", line) + "\n")
    return "".join(kept)


def _harmless(value: Any) -> Any:
    if isinstance(value, dict):
        kept = {
            key: _harmless(item)
            for key, item in value.items()
            if _HARMLESS_KEY.fullmatch(key) or isinstance(item, dict)
        }
        return {key: item for key, item in kept.items() if item != {}}
    if isinstance(value, list):
        return [_harmless(item) for item in value]
    return _LOGIN.sub("", value) if isinstance(value, str) else value
