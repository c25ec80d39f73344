"""Assignments to variables, array elements and whole arrays."""

from __future__ import annotations

from sayso._analysis.shell.expansion import Expansion
from sayso._analysis.shell.sentinels import GAP
from sayso._analysis.shell.syntax import Array, Assignment
from sayso._analysis.shell.values import HOLE, Content, combine, origin_of, summary, unknown


def assign(expansion: Expansion, assignment: Assignment, *, exported: bool) -> None:
    """Expand an assignment's value and store it in the expansion's state."""
    name, pieces = assignment.name, assignment.value.pieces
    if assignment.subscript:
        expansion.arithmetic(assignment.subscript)
    elements = None
    if pieces and isinstance(pieces[0], Array):
        elements = [value for element in pieces[0].elements for value in expansion.words(element)]
        if any(element.text.startswith("[") for element in pieces[0].elements):
            expansion.walk.context.add_unknown(
                assignment.text, expansion.state.cwd, "its subscripts can run commands"
            )
        value = unknown(combine([summary(element) for element in elements]))
    else:
        value = expansion.text(assignment.value)
    if assignment.append or assignment.subscript:
        old = expansion.lookup(name)
        plain = elements is None and not assignment.subscript and HOLE not in old + value
        value = old + value if plain else unknown(combine([origin_of(old), origin_of(value)], Content.TEXT))
        elements = None
    expansion.assign(name, value, assignment.text, exported=exported)
    if elements is not None and name not in expansion.walk.frozen:
        expansion.state = expansion.state.set(name + "[@]", "".join(GAP + element for element in elements))
