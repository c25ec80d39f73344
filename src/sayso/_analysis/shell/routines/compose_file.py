"""Checking that a project's compose files give no service a way out of its container or the workspace.

The keys are those of the Compose Specification. One that isn't known here is an objection, since new
versions keep adding ways to reach the host.
"""

from __future__ import annotations

import os
import re
from typing import Any

from sayso._analysis.shell.parts import Danger, Objection
from sayso._analysis.shell.routines.compose_reader import Reader
from sayso._analysis.shell.routines.forms import Form

_MAX_FILES = 64
_VARIABLE = re.compile(r"\$(?:\{(\w+)(?::?-([^${}]*))?\}|(\w+))")
_OFF: tuple[object, ...] = (None, "", "false", "False", "FALSE", "no", [], {})


class Project:
    """The compose files of one command, which are checked as they are added.

    files          The files that were read.
    paths          The other paths that they name, all of which are in the workspace.
    settings_text  The text of the environment files, which give variables their values.
    """

    def __init__(self, form: Form, base: str, settings: list[str]) -> None:
        self._form = form
        self._keys = form.context.lists("compose")
        self._name = re.sub(r"[^a-z0-9_-]", "", os.path.basename(base).lower())
        self._services: set[str] = set()
        self._containers: set[str] = set()
        self._added: set[tuple[str, str]] = set()
        self._reader = Reader()
        self.files: list[str] = []
        self.paths: list[str] = []
        self.settings_text = "\n".join(map(self._reader.text, settings))

    def has_container(self, name: str) -> bool:
        """Say whether a service's container has this name, as given or as compose makes it up."""
        made_up = re.fullmatch(rf"{re.escape(self._name)}[-_](.+)[-_]\d+", name)
        return name in self._containers or bool(made_up and made_up[1] in self._services)

    def add(self, file: str, base: str) -> None:
        """Check one file, whose relative paths start at the folder `base`."""
        if (file, base) in self._added:
            return
        if len(self._added) >= _MAX_FILES:
            raise Danger(f"uses more than {_MAX_FILES} compose files")
        self._added.add((file, base))
        self.files.append(file)
        document = self._table(self._reader.document(file), "top", "the compose file")
        self._name = str(document.get("name", self._name))
        for name, service in self._mapping(document.get("services")).items():
            self._service(name, self._table(service, "service", f"the service {name}"), base)
        for name, volume in self._mapping(document.get("volumes")).items():
            self._volume(name, self._table(volume, "volume", f"the volume {name}"), base)
        for name, network in self._mapping(document.get("networks")).items():
            network = self._mapping(network)
            if network.get("name", name) == "host" or network.get("driver", "bridge") != "bridge":
                raise Danger(f"joins the host's network (the network {name})")
        for section in ("secrets", "configs"):
            for source in self._mapping(document.get(section)).values():
                self._path(self._mapping(source).get("file", "."), base)
        for included in self._items(document.get("include")):
            if isinstance(included, dict) and included.keys() == {"path"}:
                included = included["path"]
            paths = [self._path(it, base) for it in self._items(included)]
            for path in paths:
                self.settings_text += "\n" + self._reader.text(f"{os.path.dirname(paths[0])}/.env")
                self.add(path, os.path.dirname(paths[0]))

    def _service(self, name: str, service: dict[str, Any], base: str) -> None:
        self._services.add(name)
        self._containers.add(str(service.get("container_name")))
        added = {str(it).upper().removeprefix("CAP_") for it in self._items(service.get("cap_add"))}
        hooks = [it for key in ("post_start", "pre_stop") for it in self._items(service.get(key))]
        privileges = {
            "cap_add": not added <= self._keys["capabilities"],
            "security_opt": any(
                not str(it).startswith("no-new-privileges") for it in self._items(service.get("security_opt"))
            ),
            "privileged": any(self._mapping(hook).get("privileged") not in _OFF for hook in hooks),
            **{
                key: not re.fullmatch(
                    r"bridge|none|default|private|shareable|service:[\w.-]+", str(service[key])
                )
                for key in ("network_mode", "ipc", "pid", "cgroup")
                if service.get(key)
            },
            "volumes_from": any(
                re.search(r"^container:|\$", str(it)) for it in self._items(service.get("volumes_from"))
            ),
        }
        for key, is_granted in privileges.items():
            if is_granted:
                raise Danger(f"gives the service {name} more reach than a plain container ({key})")
        for mount in self._items(service.get("volumes")):
            self._mount(mount, base)
        watched = self._items(self._mapping(service.get("develop")).get("watch"))
        for it in (*self._items(service.get("env_file")), *self._items(service.get("label_file")), *watched):
            self._path(it.get("path") if isinstance(it, dict) else it, base)
        if build := service.get("build"):
            self._build(name, build if isinstance(build, dict) else {"context": build}, base)
        extended = service.get("extends")
        if isinstance(extended, dict) and "file" in extended:
            file = self._path(extended["file"], base)
            self.add(file, os.path.dirname(file))

    def _build(self, name: str, build: dict[str, Any], base: str) -> None:
        build = self._table(build, "build", f"the build of {name}")
        context = self._path(build.get("context", "."), base)
        self._path(build.get("dockerfile", "."), context)
        if build.get("network", "default") not in ("default", "none"):
            raise Danger(f"gives the build of {name} more reach than a plain container (network)")

    def _mount(self, mount: Any, base: str) -> None:
        if isinstance(mount, dict):
            if mount.get("type") not in ("volume", "tmpfs"):
                self._path(mount.get("source"), base)
            return
        source, has_target, _ = self._filled(mount).partition(":")
        # A plain name is a volume's, which is checked where it is declared. One letter is a Windows drive.
        if has_target and not re.fullmatch(r"\w[\w.-]+", source):
            self._path("/" if source.isalpha() else source, base)

    def _volume(self, name: str, volume: dict[str, Any], base: str) -> None:
        options = self._mapping(volume.get("driver_opts"))
        if volume.get("driver", "local") != "local":
            raise Danger(f"mounts a volume that may be anywhere (the volume {name})")
        if options and options.get("type") != "tmpfs":
            self._path(options.get("device") if "bind" in str(options.get("o")) else "/", base)

    def _path(self, value: Any, base: str) -> str:
        text = self._filled(value)
        # A colon makes it an address, such as git@host:repository.
        try:
            self.paths.append(self._form.project_path("~" if ":" in text else text, base))
        except Objection:
            raise Danger(f"gives a service a path outside the workspace ({text})") from None
        return self.paths[-1]

    def _filled(self, value: Any) -> str:
        """Fill in a path's variables. Only PWD is known, and the default of one that nothing sets."""

        def fill(found: re.Match[str]) -> str:
            name = found[1] or found[3]
            if name == "PWD":
                return self._form.folder()
            is_set = name in os.environ or name in self._form.variables() or name in self.settings_text
            return "$" if is_set or found[2] is None else found[2]

        text = _VARIABLE.sub(fill, value) if isinstance(value, str) else "$"
        if "$" in text:
            raise Danger(
                f"uses a path that is known only at run time ({value if text != '$' else 'a table'})"
            )
        return text

    def _table(self, value: Any, kind: str, what: str) -> dict[str, Any]:
        """Return a mapping, if all the keys that it turns on are listed for its kind."""
        table = self._mapping(value)
        for key, setting in table.items():
            if key not in self._keys[kind] and not key.startswith("x-") and setting not in _OFF:
                raise Danger(f"gives {what} more reach than a plain container ({key})")
        return table

    def _mapping(self, value: Any) -> dict[str, Any]:
        if not value:
            return {}
        if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
            raise Danger("uses a compose file whose layout isn't understood")
        return value

    def _items(self, value: Any) -> list[Any]:
        items = value if isinstance(value, list) else [value] if value else []
        if any(isinstance(item, list) for item in items):
            raise Danger("uses a compose file whose layout isn't understood")
        return items
