"""Starts servers on the SDK without importing it each time, which is most of what a short test costs.

warm.py SOCKET               imports it, and forks for each connection
warm.py SOCKET SCRIPT ARG…   stands for `python SCRIPT ARG…`, which gets this process's streams
"""

import os
import socket
import sys


def stand_in(address, command):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(address)
        socket.send_fds(link, ["\0".join(command).encode()], [0, 1, 2])
        link.recv(1)


def serve(address):
    import runpy
    import signal
    import threading
    import traceback

    import mcp.server.mcpserver  # noqa: F401
    import uvicorn  # noqa: F401

    def end_with(link):
        link.recv(1)
        os._exit(0)

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listening = socket.create_server(address, family=socket.AF_UNIX)
    print("ready", flush=True)
    while True:
        link = listening.accept()[0]
        if os.fork() == 0:
            try:
                command, streams, *_ = socket.recv_fds(link, 1 << 16, 3)
                for number, stream in enumerate(streams):
                    os.dup2(stream, number)
                threading.Thread(target=end_with, args=[link], daemon=True).start()
                sys.argv = command.decode().split("\0")
                runpy.run_path(sys.argv[0], run_name="__main__")
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        link.close()


if sys.argv[2:]:
    stand_in(sys.argv[1], sys.argv[2:])
else:
    serve(sys.argv[1])
