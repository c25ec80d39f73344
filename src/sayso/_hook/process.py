"""`sayso hook HOST`: one event on stdin, one reply on stdout.

This runs on every tool call, so it parses its own arguments and ends without tidying up.
"""

from __future__ import annotations

import _thread
import os
import sys
import time

from sayso._call.settings import Settings
from sayso._hook.answer import answer
from sayso._hosts.events import host_named
from sayso._model.errors import InputError, SaysoError
from sayso._model.text import visible
from sayso._policy.cache import load_cached
from sayso._store.database import connect
from sayso._text.files import decode_text
from sayso._text.jsontext import dump, parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from sayso._policy.policy import Policy

LONGEST_INPUT = 64 * 1024 * 1024
#: Seconds that a hook may take, beside any wait for approval. Hosts run the tool after their own time-out.
DEADLINE = 20
DEFAULT_WAIT = 300
#: What `--ask` can say, and the approver that it means.
ASK = {"host": "host", "queue": "queue", "deny": "deny-all"}


def serve(arguments: list[str]) -> NoReturn:
    try:
        _serve(arguments)
    except SaysoError as error:
        _block(str(error))
    os._exit(0)


def _serve(arguments: list[str]) -> None:
    name, options = _options(arguments)
    host = host_named(name)
    approver = ASK[options.get("--ask", "host")]
    if approver == "host" and not host.prompts:
        approver = "queue"
    wait = 0.0 if approver == "deny-all" else float(options.get("--wait", DEFAULT_WAIT))
    started = time.monotonic()
    ends = [started + DEADLINE]
    _thread.start_new_thread(_keep_deadline, (ends,))

    data = sys.stdin.buffer.read(LONGEST_INPUT + 1)
    if len(data) > LONGEST_INPUT:
        raise InputError(f"the hook's input is larger than the limit of {LONGEST_INPUT:,} bytes")
    try:
        payload = parse(decode_text(data, "stdin"))
    except InputError as error:
        raise InputError(f"the hook's input is cut or malformed: {error}") from None
    if type(payload) is not dict:
        raise InputError("the hook's input is malformed: it must be a JSON object")
    sighting = host.read(payload)
    if sighting is None:
        return

    database = connect(options.get("--store"))
    loaded: list[Policy] = []

    def policy(fresh: bool) -> Policy:
        if fresh or not loaded:
            loaded[:] = [load_cached(os.path.abspath(options["--policy"]), database.folder)]
        return loaded[0]

    def allow_for_waiting() -> None:
        ends[0] = started + DEADLINE + wait

    settings = Settings(policy, database)
    settings.approver, settings.wait = approver, wait
    settings.on_hold = allow_for_waiting
    project = os.environ.get(host.project_variable or "")
    reply = answer(host, sighting, settings, project, silent_allow="--silent-allow" in options)
    if reply is not None:
        sys.stdout.write(dump(reply) + "\n")
        sys.stdout.flush()
    try:
        if "sayso._controls.notices" in sys.modules:
            sys.modules["sayso._controls.notices"].finish()
        database.leave()
    except Exception:
        pass  # The reply stands, and a later process will tidy up.
    # Returning would free the database, whose closing copies the log and waits for the disk.
    os._exit(0)


def _options(arguments: list[str]) -> tuple[str, dict[str, str]]:
    names, options, words = [], {}, iter(arguments)
    for word in words:
        flag, joined, value = word.partition("=")
        if flag in ("--policy", "--store", "--ask", "--wait"):
            options[flag] = value if joined else next(words, "")
        elif word == "--silent-allow":
            options[word] = ""
        else:
            names.append(word)
    if len(names) != 1 or not options.get("--policy"):
        raise InputError("usage: sayso hook HOST --policy FILE; see `sayso hook --help`")
    if options.get("--ask", "host") not in ASK:
        raise InputError(f"--ask is one of {', '.join(ASK)}")
    if not options.get("--wait", "0").replace(".", "", 1).isdecimal():
        raise InputError("--wait is a number of seconds")
    return names[0], options


def _keep_deadline(ends: list[float]) -> None:
    while (left := ends[0] - time.monotonic()) > 0:
        time.sleep(left)
    _block("no decision was reached in time; run `sayso doctor`")


def _block(cause: str) -> NoReturn:
    try:
        sys.stderr.write(f"sayso blocked this call: {visible(cause, lines=True)}\n")
        sys.stderr.flush()
    finally:
        os._exit(2)
