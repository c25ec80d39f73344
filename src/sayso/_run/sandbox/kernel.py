"""The calls to Linux that Python's library lacks.

The launcher imports this for every confined command, so it uses the C module behind `ctypes` directly.
"""

import _ctypes
import posix
import sys

_LIBC = _ctypes.dlopen(None)  # type: ignore[arg-type]
_PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 24, 38
#: These have the same numbers on every architecture.
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_LANDLOCK_REFER, _LANDLOCK_RESOLVE_UNIX = 1 << 13, 1 << 16
#: The first version of Landlock that can refuse a connection to a Unix socket.
_LANDLOCK_WITH_SOCKETS = 9


class _Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


def _call(name: str, *arguments: object) -> int:
    result: int = _Function(_ctypes.dlsym(_LIBC, name))(*arguments)
    if result < 0:
        number = _ctypes.get_errno()
        raise OSError(number, f"{name}: {posix.strerror(number)}")
    return result


def join(namespace: int) -> None:
    """Join the namespace that a descriptor stands for. One for process ids holds only later children."""
    _call("setns", namespace, 0)


def give_up_privileges() -> None:
    """See to it that the program that this process runs next has no capability, even as root."""
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, None, None, None)
    for capability in range(64):
        try:
            _call("prctl", _PR_CAPBSET_DROP, capability, None, None, None)
        except OSError as error:
            if error.errno != 22 or not capability:  # EINVAL follows the last one.
                raise
            return


def can_refuse_sockets() -> bool:
    try:
        return _call("syscall", _LANDLOCK_CREATE_RULESET, None, None, 1) >= _LANDLOCK_WITH_SOCKETS
    except OSError:
        return False


def refuse_sockets() -> None:
    """Refuse connections to every Unix socket but those that this process and its children make."""
    handled = (_LANDLOCK_RESOLVE_UNIX | _LANDLOCK_REFER).to_bytes(8, sys.byteorder)
    ruleset = _call("syscall", _LANDLOCK_CREATE_RULESET, handled, len(handled), None)
    # Any ruleset forbids moving a file to another folder, unless a rule allows that.
    root = posix.open("/", posix.O_PATH)
    beneath = _LANDLOCK_REFER.to_bytes(8, sys.byteorder) + root.to_bytes(4, sys.byteorder)
    _call("syscall", _LANDLOCK_ADD_RULE, ruleset, 1, beneath, None)
    _call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, None)
    posix.close(root)
    posix.close(ruleset)
