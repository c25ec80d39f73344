"""The `sayso` command. Its imports are late so that a hook loads only the client, if a daemon answers."""

import gc
import os
import sys
import time


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] != ["hook"] or "--help" in arguments or "-h" in arguments:
        sys.exit(_command(arguments))
    status = 2
    try:
        status = _hook(arguments[1:])
    except BaseException as error:
        # Every host runs the tool after a crash, but none after exit 2 with a message.
        print(f"sayso blocked this call: {type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        # The host waits for this process to end, and Python's own shutdown is slow.
        os._exit(status)


def _command(arguments: list[str]) -> int:
    # Imports make no garbage, so the collector need not look at their objects, now or at exit.
    gc.disable()
    from sayso._cli.main import build_parser, run

    parser = build_parser(*arguments[:1])
    gc.freeze()
    gc.enable()
    return run(arguments, parser)


def _hook(arguments: list[str]) -> int:
    from sayso._hook import client

    started = time.monotonic()
    status = client.ask_daemon(arguments, started)
    if status is None:
        # What follows is mostly imports, which make no garbage, so collecting would waste time.
        gc.set_threshold(100_000)
        from sayso._hook import process

        process.serve(arguments, started)
    return status


if __name__ == "__main__":
    main()
