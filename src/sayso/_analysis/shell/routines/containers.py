"""The routine `containers`: finding the project's compose files, and the engine that would run them."""

from __future__ import annotations

import hashlib
import os
import re

from sayso._analysis.shell.parts import Danger, Objection
from sayso._analysis.shell.routines import changes
from sayso._analysis.shell.routines.compose_file import Project
from sayso._analysis.shell.routines.compose_reader import read
from sayso._analysis.shell.routines.forms import Form
from sayso._analysis.shell.routines.session import Session
from sayso._analysis.shell.values import HOLE, shown
from sayso._text.jsontext import parse

#: Compose takes the first of each list that exists. Its versions order them differently, so all are checked.
_FILES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_OVERRIDES = tuple(name.replace(".", ".override.") for name in _FILES)
_HARMLESS_VARIABLES = ("COMPOSE_PROFILES", "COMPOSE_BAKE", "COMPOSE_DOCKER_CLI_BUILD", "COMPOSE_PROGRESS")
#: Variables that choose other compose files, or another engine.
_REDIRECTS = re.compile(
    r"\b(COMPOSE_(FILE|ENV_FILES)|DOCKER_(HOST|CONTEXT|CONFIG)|CONTAINER_(HOST|CONNECTION))\b"
)
_LOCAL_ENGINES = ("unix://", "npipe://", "tcp://localhost:", "tcp://127.0.0.1:")


def compose(form: Form, session: Session) -> None:
    _project(form, session)
    for word in form.options.operands:
        if HOLE in word:
            raise Objection(f"names a service that is known only at run time ({shown(word)})")


def named(form: Form, session: Session) -> None:
    """Check `docker restart NAME` and the like, whose containers must be those of the project's services."""
    project = _project(form, session)
    for word in form.options.operands:
        if not project.has_container(word):
            raise Objection(f"names a container that is not one of the compose file's ({shown(word)})")


def _project(form: Form, session: Session) -> Project:
    """Read and check the compose files that the command would use."""
    folder = form.folder()
    _require_local_engine(form)
    files = [form.project_path(word, folder) for word in form.values("source")]
    candidates = [] if files else _candidates(form, folder)
    files = files or list(filter(os.path.lexists, candidates))
    base = os.path.dirname(files[0])
    settings = [form.project_path(word, folder) for word in form.values("read")]
    settings += dict.fromkeys([f"{folder}/.env", f"{base}/.env"])
    project = Project(form, base, settings)
    if redirect := _REDIRECTS.search(re.sub(r"(?m)^[ \t]*#.*", "", project.settings_text)):
        raise Danger(f"takes {redirect[0]} from an environment file")
    for file in files:
        project.add(file, base)
    changes.require_unchanged(form, session, [*candidates, *project.files])
    changes.require_untouched(form, [*settings, *project.paths])
    if "COMPOSE_PROJECT_NAME" in project.settings_text:
        changes.require_unchanged(form, session, settings)
    return project


def _candidates(form: Form, folder: str) -> list[str]:
    """Return the names under which compose looks, from the folder up to the nearest that has a file."""
    names = []
    while form.context.in_workspace(folder) and folder != os.sep:
        names += [f"{folder}/{name}" for name in _FILES]
        if any(map(os.path.lexists, names)):
            return names + [f"{folder}/{name}" for name in _OVERRIDES]
        folder = os.path.dirname(folder)
    raise Objection("has no compose file in the workspace")


def _require_local_engine(form: Form) -> None:
    for name in sorted(form.variables()):
        if name.startswith(("COMPOSE_", "CONTAINER_", "BUILDX_")) and name not in _HARMLESS_VARIABLES:
            raise Objection(f"is given {name}, and so may use another project or engine")
    for name in ("COMPOSE_FILE", "COMPOSE_ENV_FILES", "CONTAINER_CONNECTION"):
        if os.environ.get(name):
            raise Danger(f"inherits {name}, and so may use another project or engine")
    engines = [os.environ.get("DOCKER_HOST"), os.environ.get("CONTAINER_HOST"), _context_engine(form)]
    if not all(engine.startswith(_LOCAL_ENGINES) for engine in engines if engine):
        raise Danger("would run on another machine's engine")


def _context_engine(form: Form) -> str | None:
    """Return the address of the engine that Docker's current context names, unless that is the default."""
    folder = os.environ.get("DOCKER_CONFIG") or f"{form.context.home}/.docker"
    name = os.environ.get("DOCKER_CONTEXT")
    name = name or parse(read(f"{folder}/config.json").strip() or "{}").get("currentContext")
    if name in (None, "", "default"):
        return None
    text = read(f"{folder}/contexts/meta/{hashlib.sha256(name.encode()).hexdigest()}/meta.json")
    return str(parse(text)["Endpoints"]["docker"]["Host"]) if text else "unknown"
