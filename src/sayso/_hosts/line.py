"""The shell line by which a host starts the hook."""

from __future__ import annotations

import shlex
from dataclasses import dataclass

from sayso._hosts import HOSTS
from sayso._model.errors import InputError

#: Seconds that a hook may take, not counting a wait for approval. Hosts run the tool after their own timeout.
DEADLINE = 20
#: Seconds that a queued call waits for an answer, unless `--wait` says otherwise.
DEFAULT_WAIT = 300
#: The most seconds that `--wait` accepts. Hosts keep their timeouts in timers that overflow after some weeks.
LONGEST_WAIT = 7 * 24 * 3600

# Hosts start hooks in the project. -P stops its files, and -E stops its PYTHONPATH, from shadowing sayso.
_START = ("-EP", "-c", "from sayso.__main__ import main; main()", "hook")
# Hosts run the tool when a hook crashes. The only failure that stops all of them is exit 2 with a message.
# This runs /bin/sh because a host may use the user's own shell, and fish has no `{ …; }` group.
_OR_BLOCK = " || /bin/sh -c 'echo The sayso hook failed. To see why, run: sayso doctor >&2; exit 2'"


def is_hook_line(command: object) -> bool:
    """Whether a handler's command starts sayso's hook, even if someone has edited the rest of it."""
    return isinstance(command, str) and shlex.join(_START) in command


@dataclass(frozen=True)
class HookLine:
    """The options of `sayso hook` and the Python that runs it. `str()` gives the shell line."""

    python: str
    host: str
    #: None for a hook that reads the layers.
    policy: str | None
    store: str | None = None
    ask: str | None = None
    wait: int | None = None
    silent_allow: bool = False

    @property
    def deadline(self) -> int:
        """The seconds within which the hook always answers."""
        return DEADLINE + (DEFAULT_WAIT if self.wait is None else self.wait)

    @property
    def options(self) -> list[str]:
        wait = None if self.wait is None else str(self.wait)
        given = (("--store", self.store), ("--ask", self.ask), ("--wait", wait))
        words = [word for flag, value in given if value is not None for word in (flag, value)]
        return words + ["--silent-allow"] * self.silent_allow

    def __str__(self) -> str:
        policy = ["--layers"] if self.policy is None else ["--policy", self.policy]
        words = [self.python, *_START, self.host, *policy, *self.options]
        prefix = HOSTS[self.host].line_prefix if self.host in HOSTS else ""
        # A host may expand $NAME anywhere in its settings, even inside quotes, so split it from its name.
        return prefix + shlex.join(words).replace("$", "$''") + _OR_BLOCK

    @classmethod
    def parse(cls, command: str) -> HookLine:
        """Read a line that sayso wrote. Any other line could do anything, so it raises InputError."""
        if not command.endswith(_OR_BLOCK):
            raise InputError("has lost the ending that blocks the call when the hook crashes")
        prefixes = [host.line_prefix for host in HOSTS.values() if command.startswith(host.line_prefix)]
        prefix = max(prefixes, key=len, default="")
        try:
            python, *words = shlex.split(command.removeprefix(prefix).removesuffix(_OR_BLOCK))
            host, *rest = words[len(_START) :]
            flags = [word for word in rest if word not in ("--silent-allow", "--layers")]
            given = dict(zip(flags[::2], flags[1::2], strict=True))
            line = cls(
                python,
                host,
                given.get("--policy"),
                given.get("--store"),
                given.get("--ask"),
                int(given["--wait"]) if "--wait" in given else None,
                "--silent-allow" in rest,
            )
        except ValueError:
            line = None
        if line is None or str(line) != command:
            raise InputError("is not as sayso wrote it")
        return line
