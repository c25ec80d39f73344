"""The `sayso` command."""

import gc
import sys


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] != ["hook"] or "--help" in arguments or "-h" in arguments:
        from sayso._cli.main import run

        sys.exit(run(arguments))
    # A hook is mostly imports, in which the collector would look again and again, and find nothing.
    gc.set_threshold(100_000)
    try:
        from sayso._hook.importing import shorten_imports

        shorten_imports()
        from sayso._hook.process import serve

        serve(arguments[1:])
    except BaseException as error:
        # Every host runs the tool after a crash, but none after exit 2 with a message.
        print(f"sayso blocked this call: {type(error).__name__}: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
