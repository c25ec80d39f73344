"""The launcher, which runs one command in the sandbox and ends as the command does.

    start.py TICKET                    runs the ticket's command
    start.py --script TICKETS SCRIPT   runs Claude Code's script, as the ticket of the command in it says

A host waits for this on every confined command. So it runs under `python -IS`, and imports only C modules.
It never falls back to running a confined command outside the sandbox.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix

from sayso._run.sandbox import kernel, messages
from sayso._run.sandbox.names import BORROWED, FREE, TAKEN, WAITING, name_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

#: The exit status if the command could not be started.
NOT_STARTED = 126
_PASSED_ON = (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP, _signal.SIGQUIT)
_SAVES_FOLDER = " && pwd -P >| "
#: A high number, so that the command's own redirections leave it alone.
_FOLDER_DESCRIPTOR = 197


def main(arguments: list[str]) -> "NoReturn":
    try:
        if arguments[0] == "--script":
            _run_script(*arguments[1:])
        ticket = _take(arguments[0])
        status = _confine(ticket, ["bash", "-c", "--", ticket["command"]], [])
    except (OSError, EOFError) as error:
        _say(f"the command was not run, because the sandbox could not start: {error}. Run `sayso doctor`")
        status = NOT_STARTED << 8
    _end_as(status)


def _read(path: str) -> "Any":
    with open(path, "rb") as file:
        return marshal.load(file)


def _take(path: str) -> "Any":
    """Use up a ticket, so that one decision starts one command."""
    try:
        ticket = _read(path)
        posix.rename(path, taken := path.removesuffix(WAITING) + TAKEN)
    except FileNotFoundError:
        raise OSError("its ticket was used already; send the command itself again") from None
    posix.truncate(taken, 0)
    return ticket


def _run_script(tickets: str, script: str) -> "NoReturn":
    """Run a script of the form `source SNAPSHOT … && eval 'COMMAND' && pwd -P >| FILE`."""
    body, _, folder_file = script.rpartition(_SAVES_FOLDER)
    body = body or script
    snapshot = _unquoted(body.partition(" 2>/dev/null")[0].removeprefix("source "))
    shell = "zsh" if "/snapshot-zsh-" in snapshot else "bash"
    ticket = _ticket_for(tickets, _unquoted(body.partition(" && eval ")[2].removesuffix(" < /dev/null")))
    if ticket is None:
        _execute([shell, "-c", script], posix.environ)
    # The host's temp folder may be out of reach inside, so the script reports its last folder through here.
    memory = posix.memfd_create("folder")
    posix.dup2(memory, _FOLDER_DESCRIPTOR)
    script = f"{body} && pwd -P >&{_FOLDER_DESCRIPTOR}"
    status = _confine(ticket, [shell, "-c", script], [snapshot] if "/shell-snapshots/" in snapshot else [])
    if folder := posix.pread(memory, 4096, 0):
        # Confined code may have left a link at that path.
        flags = posix.O_WRONLY | posix.O_CREAT | posix.O_EXCL
        try:
            posix.write(posix.open(_unquoted(folder_file), flags, 0o600), folder)
        except OSError as error:
            _say(f"the command's last folder could not be passed on: {error}")
    _end_as(status)


def _unquoted(word: str) -> str:
    return word[1:-1].replace("'\"'\"'", "'") if word[:1] == "'" else word


def _ticket_for(tickets: str, command: str) -> "Any":
    """Return the ticket to run a command under, or None if it may run unconfined.

    A command that the hook never saw may be a confined one that another hook has rewritten. So while any
    ticket waits, it is confined too. It doesn't use that ticket up, and gets none of its extras.
    """
    start = name_of(command)
    names = sorted(
        (it for it in posix.listdir(tickets) if it.endswith(WAITING)), key=lambda it: start not in it
    )
    other = None
    for name in names:
        try:
            other = _read(f"{tickets}/{name}")
            if other["command"] == command:
                return _take(f"{tickets}/{name}")
        except (OSError, EOFError):
            continue  # Another launcher has just taken it.
    try:
        if _read(f"{tickets}/{start}{FREE}") == command:
            return None
    except FileNotFoundError:
        pass
    if other is not None:
        posix.close(posix.open(f"{tickets}/{BORROWED}", posix.O_CREAT, 0o600))
        other["needs"] = None
    return other


def _confine(ticket: "Any", command: list[str], shown: list[str]) -> int:
    """Run a command in the sandbox, and return its wait status. It may also read the files in `shown`."""
    folder = posix.getcwd()
    for attempt in (1, 2):
        supervisor = _connect(ticket)
        try:
            messages.send(supervisor, (ticket, posix.environ, shown))
            environment, namespaces = messages.receive(supervisor)
            break
        except (EOFError, ConnectionError):
            # It may have been about to end.
            if attempt == 2:
                raise OSError(f"its supervisor failed; see {ticket['folder']}/errors") from None
    if isinstance(environment, str):
        raise OSError(environment)
    session_user, processes, *others = namespaces
    kernel.join(session_user)
    kernel.join(processes)
    child = posix.fork()
    if child == 0:
        _enter(others, folder, ticket["refuses_sockets"], command, environment)

    def pass_on(number: int, _: object) -> None:
        try:
            posix.killpg(child, number)
        except ProcessLookupError:
            posix.kill(child, number)

    for number in _PASSED_ON:
        _signal.signal(number, pass_on)
    # If this process is killed now, the supervisor ends the command.
    messages.send(supervisor, child)
    status = posix.waitpid(child, 0)[1]
    for number in _PASSED_ON:
        _signal.signal(number, _signal.SIG_DFL)
    try:
        messages.send(supervisor, status)
        notes = messages.receive(supervisor)[0]
    except (OSError, EOFError):
        notes = ["the sandbox's supervisor ended early, so what the command left behind was not checked"]
    for note in notes:
        _say(note)
    return status


def _enter(
    namespaces: list[int],
    folder: str,
    refuses_sockets: bool,
    command: list[str],
    environment: dict[bytes, bytes],
) -> "NoReturn":
    """In the child: step into the sandbox, and become the command."""
    try:
        # Without a controlling terminal, the command can't type into the person's shell.
        posix.setsid()
        for namespace in namespaces:
            kernel.join(namespace)
        posix.chdir(folder)
        kernel.give_up_privileges()
        if refuses_sockets:
            kernel.refuse_sockets()
        posix.closerange(3, _FOLDER_DESCRIPTOR)
        posix.closerange(_FOLDER_DESCRIPTOR + 1, posix.sysconf("SC_OPEN_MAX"))
        _execute(command, environment)
    except OSError as error:
        _say(f"the command was not run, because it could not enter the sandbox: {error}")
    finally:
        posix._exit(NOT_STARTED)


def _execute(command: list[str], environment: dict[bytes, bytes]) -> "NoReturn":
    for ignored in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored, _signal.SIG_DFL)
    for folder in [*environment.get(b"PATH", b"").split(b":"), b"/bin"]:
        if folder[:1] == b"/" and posix.access(path := folder + b"/" + command[0].encode(), posix.X_OK):
            posix.execve(path, command, environment)
    raise OSError(f"{command[0]} is not on the PATH")


def _connect(ticket: "Any") -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    folder = posix.open(ticket["folder"], posix.O_PATH)
    # The full path may pass the limit of 108 bytes.
    address = f"/proc/self/fd/{folder}/socket"
    if connection.connect_ex(address):
        # Only a session's first command needs it.
        from sayso._run.sandbox.spawn import start_supervisor  # noqa: PLC0415

        start_supervisor(ticket["supervisor"], ticket["folder"], address)
        connection.connect(address)
    posix.close(folder)
    return connection


def _say(text: str) -> None:
    posix.write(2, f"sayso: {text}\n".encode(errors="replace"))


def _end_as(status: int) -> "NoReturn":
    if posix.WIFSIGNALED(status) and not posix.WCOREDUMP(status):
        posix.kill(posix.getpid(), posix.WTERMSIG(status))
    posix._exit(128 + posix.WTERMSIG(status) if posix.WIFSIGNALED(status) else posix.WEXITSTATUS(status))
