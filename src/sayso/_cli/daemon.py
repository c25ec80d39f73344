"""`daemon status` and `daemon stop`."""

from __future__ import annotations

import argparse
from dataclasses import asdict

from sayso._cli.main import Commands
from sayso._cli.terminal import print_json, say, table
from sayso._hook import running
from sayso._model.folders import daemon_folder

_NONE = "No daemon is running."


def add_commands(commands: Commands) -> None:
    actions = commands.group("daemon", "See or stop the background process that makes hooks fast.")
    actions.add("status", status, "List your running daemons.", policy=False, store=False, json=True)
    actions.add("stop", stop, "End your daemons. The next hook starts another.", policy=False, store=False)


def status(args: argparse.Namespace) -> int:
    found = running.find(daemon_folder())
    if args.json:
        print_json(map(asdict, found))
    elif found:
        rows = [(str(one.pid), one.version, str(one.workers), f"{one.memory / 1e6:.0f} MB") for one in found]
        table(("pid", "version", "workers", "memory"), rows)
    else:
        say(_NONE)
    return 0


def stop(args: argparse.Namespace) -> int:
    stopped = running.stop(daemon_folder())
    for pid in stopped:
        say(f"Stopped the daemon {pid}.")
    if not stopped:
        say(_NONE)
    return 0
