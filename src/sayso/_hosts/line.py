"""The shell line by which a host starts the hook."""

from __future__ import annotations

import shlex
from dataclasses import dataclass

from sayso._hook.process import DEADLINE, DEFAULT_WAIT
from sayso._model.errors import InputError

# Hosts start hooks in the project. -P keeps its files, and -E its PYTHONPATH, from shadowing sayso.
_START = ("-EP", "-c", "from sayso.__main__ import main; main()", "hook")
# Hosts run the tool when a hook crashes. The one failure that stops them all is exit 2 with a message.
# A program and not a `{ …; }` group, since a host may use the user's own shell, and fish has no such group.
_OR_BLOCK = " || /bin/sh -c 'echo The sayso hook failed. To see why, run: sayso doctor >&2; exit 2'"
# Codex names no project, and the folder in its input is the agent's choice. It starts hooks in the project.
_PREFIX = {"codex": 'SAYSO_PROJECT_DIR="$PWD" '}


#: Where `sayso serve` answers a hook that is a request, and no line.
SERVED_PATH = "/hooks/claude-code"


def is_served(handler: dict[str, object]) -> bool:
    return f"{SERVED_PATH}?project=" in str(handler.get("url"))


def is_ours(command: object) -> bool:
    return isinstance(command, str) and shlex.join(_START) in command


@dataclass(frozen=True)
class HookLine:
    python: str
    host: str
    policy: str
    store: str | None = None
    ask: str | None = None
    wait: int | None = None
    silent_allow: bool = False

    @property
    def deadline(self) -> int:
        """Seconds within which the hook always answers."""
        return DEADLINE + (DEFAULT_WAIT if self.wait is None else self.wait)

    def __str__(self) -> str:
        words = [self.python, *_START, self.host, "--policy", self.policy]
        wait = None if self.wait is None else str(self.wait)
        for flag, value in (("--store", self.store), ("--ask", self.ask), ("--wait", wait)):
            if value is not None:
                words += [flag, value]
        if self.silent_allow:
            words.append("--silent-allow")
        # Gemini fills in $NAME anywhere in its settings, inside quotes too.
        return _PREFIX.get(self.host, "") + shlex.join(words).replace("$", "$''") + _OR_BLOCK

    @classmethod
    def parse(cls, command: str) -> HookLine:
        """Reads back a line as `install` writes it. Any other could do anything, and is refused."""
        if not command.endswith(_OR_BLOCK):
            raise InputError("has lost the ending that blocks the call when the hook crashes")
        try:
            python, *words = shlex.split(command.removeprefix(_PREFIX["codex"]).removesuffix(_OR_BLOCK))
            host, *rest = words[len(_START) :]
            flags = [word for word in rest if word != "--silent-allow"]
            given = dict(zip(flags[::2], flags[1::2], strict=True))
            line = cls(
                python,
                host,
                given["--policy"],
                given.get("--store"),
                given.get("--ask"),
                int(given["--wait"]) if "--wait" in given else None,
                "--silent-allow" in rest,
            )
        except (ValueError, KeyError):
            line = None
        if line is None or str(line) != command:
            raise InputError("is not as sayso wrote it")
        return line
