"""The script that a host runs in place of a confined command. It is short, as Python caches no script."""

import sys

if __name__ == "__main__":
    sys.path.append(__file__.rsplit("/", 4)[0])
    from sayso._run.sandbox.launcher import main

    main(sys.argv[1:])
