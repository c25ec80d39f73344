"""Docker's reading commands whose output can include a container's secrets."""

from __future__ import annotations

import re

from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.values import HOLE

_ACTION = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_WORD = re.compile(r'"[^"\\]*"|[^\s(),|]+')
#: What a template may consist of: fields that hold neither the environment nor the command line, the fields
#: of their items, and the words that print them. A lone `.` or `$` may be the whole description.
_HARMLESS = re.compile(
    r"\.(State|NetworkSettings|Mounts|HostConfig\.(PortBindings|RestartPolicy|NetworkMode|Binds|Memory|NanoCpus)"
    r"|Config\.(Image|ExposedPorts|User|WorkingDir|Hostname))(\.\w+)*"
    r"|\.(Id|ID|Name|Image|Created|RestartCount|Platform|Size|Os|Architecture|RepoTags|RepoDigests"
    r"|IPAddress|Gateway|MacAddress|Aliases|Source|Destination|Type|HostPort|HostIp|Output|ExitCode)"
    r'|\$\w+|:=|-|\d+|"[^"\\]*"|range|end|if|else|json|index|join|len|print|printf|println'
)


def inspect(invocation: Invocation) -> None:
    """Judge `docker inspect`, which prints environment variables unless its template leaves them out."""
    templates = invocation.options.values("-f", "--format")
    if not templates or not all(map(_is_harmless, templates)):
        invocation.part.note = "may print a container's environment; pick other fields with --format"
        invocation.escalate("other")


def _is_harmless(template: str) -> bool:
    if HOLE in template or len(template) > 1000:
        return False
    words = [word for action in _ACTION.findall(template) for word in _WORD.findall(action)]
    # A quoted `}}` would hide the rest of its action.
    is_whole = template.count("{{") == template.count("}}") == len(_ACTION.findall(template))
    return bool(words) and is_whole and all(map(_HARMLESS.fullmatch, words))
