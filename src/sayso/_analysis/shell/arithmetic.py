"""Arithmetic, which is less harmless than it looks.

Bash evaluates a variable's value as an expression in turn, and runs any command substitution in an
array subscript that it meets there. So an expression is known only while all that feeds it is.
"""

from __future__ import annotations

from sayso._analysis.shell.values import A_TOKEN, HOLE, INHERITED, TOKEN, origin_of, unknown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.expansion import Expansion


def evaluate(expansion: Expansion, expression: str, text: str) -> None:
    names = _names(expression)
    known = _is_known(expression) and "[" not in expression
    for name in names:
        value = expansion.lookup(name)
        known = known and _is_known(value) and all(char in "0123456789 -" + HOLE for char in value)
    if not known:
        why = "it does arithmetic on text, which can run a command"
        expansion.walk.scene.doubt(text, expansion.state.cwd, why)
    for comparison in ("==", "!=", " <=", " >="):
        expression = expression.replace(comparison, " ")
    if "=" in expression or "++" in expression or "--" in expression:
        for name in names:
            expansion.assign(name, unknown(A_TOKEN), text)


def _is_known(value: str) -> bool:
    if HOLE in value:
        origin = origin_of(value)
        if origin.sort not in (TOKEN, INHERITED) or origin.secret or origin.hints:
            return False
    return "$" not in value and "`" not in value


def _names(expression: str) -> list[str]:
    spaced = "".join(char if char.isalnum() or char == "_" else " " for char in expression)
    return [name for name in dict.fromkeys(spaced.split()) if not name[0].isdigit()]
