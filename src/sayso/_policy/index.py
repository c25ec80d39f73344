"""Filing rules, so that a decision looks at few of them however many there are. All is plain data.

Rules with the same pattern share a shelf, and a glob index finds the shelves. On a crowded shelf each
rule is filed again, under the test of an argument or of the scope that the fewest others share.
Everything here may return too much, and never too little: the rulebook checks each candidate.
"""

from __future__ import annotations

from sayso._policy import conditions, globs, paths
from sayso._policy.entries import scope_values
from sayso._policy.patterns import NAME, PIPELINE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._model.call import Scope
    from sayso._policy.patterns import Pattern

    #: A source (an argument's path, or a field of the scope), how it is tested, the sorts, the keys.
    Filing = tuple[Any, str, tuple[str, ...], tuple[Any, ...]]

_CROWDED = 3
_INFINITY = float("inf")


def build(entries: list[Any]) -> dict[str, Any]:
    """`entries` holds each rule's (fields of Rule, pattern, layer, terms)."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for number, (fields, pattern, _, _) in enumerate(entries):
        groups.setdefault((pattern[1], pattern[2], fields[2] != "allow"), []).append(number)
    shelves: list[Any] = []
    forms: dict[str, list[tuple[globs.Glob, int]]] = {NAME: []}
    strict_shelves: dict[str, list[int]] = {}
    starts = set()
    for (form, spec, strict), numbers in groups.items():
        pattern = entries[numbers[0]][1]
        if form != PIPELINE:
            forms.setdefault(form, []).append((glob_of(pattern), len(shelves)))
        if strict and form != NAME:
            strict_shelves.setdefault(form, []).append(len(shelves))
        if form in ("read", "write") and spec[0] in (paths.HOME, paths.ROOT):
            starts.add((spec[0], paths.literal_start(spec[1])))
        shelves.append(
            (pattern, strict, *_shelve({number: entries[number][3] for number in numbers}, strict))
        )
    return {
        "shelves": shelves,
        "members": list(groups.values()),
        "forms": {form: globs.build(filed) for form, filed in forms.items()},
        "strict": strict_shelves,
        "starts": sorted(starts),
    }


def glob_of(pattern: Pattern) -> globs.Glob:
    _, form, spec = pattern
    glob: globs.Glob = spec[1] if form == "fetch" else spec
    if form == "fetch":
        # The path follows the host, so that many rules for one host are told apart.
        start = spec[3][0].lower().removesuffix("/") if spec[3] else ""
        return (*glob[:-1], f"{glob[-1]} {start}", "")
    return paths.index_glob(spec) if form in ("read", "write") else glob


def _rough(value: Any) -> float:
    """Rounding keeps equal numbers equal, and never turns their order round."""
    try:
        return float(value)
    except OverflowError:
        return _INFINITY if value > 0 else -_INFINITY


def _key(sort: str | None, value: Any) -> Any:
    return _rough(value) if sort == "number" else value if sort in ("text", "truth") else sort


def _regex_glob(source: str) -> globs.Glob | None:
    """A glob for the literal text that a regular expression starts with."""
    if "|" in source:
        return None
    body = source.removeprefix("^")
    end = next((at for at, char in enumerate(body) if char in "\\.^$*+?()[]{}"), len(body))
    # What follows may repeat the last character no times; an empty group or quote can stand between.
    text = body[:end] if body[end : end + 1] in ("", "$", ".", "[", "+") else body[: max(end - 1, 0)]
    if not text:
        return None
    return (text, "") if body != source else ("", text, "")


def _filings(terms: dict[str, Any]) -> list[Filing]:
    found: list[Filing] = [(field, "glob", (), choices) for field, choices in terms.get("scope", {}).items()]
    bounds: dict[Any, list[float]] = {}
    for path, operator, operand in terms.get("when", ()):
        if operator == "in":
            keys = {_key(sort, choice) for sort, choices in operand.items() for choice in choices}
            found.append((path, "in", tuple(sorted(operand)), tuple(keys)))
        elif operator in ("glob", "regex"):
            glob = operand if operator == "glob" else _regex_glob(operand)
            if glob:
                found.append((path, "glob", ("text",), (glob,)))
        elif conditions.operand_sort(operand) == "number":
            bounds.setdefault(path, [-_INFINITY, _INFINITY])[operator[0] == "l"] = _rough(operand)
    return found + [(path, "range", ("number",), (tuple(ends),)) for path, ends in bounds.items()]


def _shelve(rules: dict[int, dict[str, Any]], strict: bool) -> tuple[list[int], list[Any]]:
    if len(rules) < _CROWDED:
        return list(rules), []
    filings = {number: _filings(terms) for number, terms in rules.items()}
    shared: dict[Any, int] = {}
    for options in filings.values():
        for source, _, _, keys in options:
            for key in keys:
                shared[source, key] = shared.get((source, key), 0) + 1

    def crowd(filing: Filing) -> float:
        source, how, _, keys = filing
        if how == "range" and keys[0][1] - keys[0][0] == _INFINITY:
            return len(rules) / 2
        return max(shared[source, key] for key in keys)

    loose: list[int] = []
    drawers: dict[Any, Any] = {}
    for number, options in filings.items():
        if not options:
            loose.append(number)
            continue
        source, how, sorts, keys = min(options, key=crowd)
        exact, wild, ranges, doubtful = drawers.setdefault(source, ({}, [], [], {}))
        for key in keys:
            if how == "in":
                exact.setdefault(key, []).append(number)
            else:
                (wild if how == "glob" else ranges).append((key, number))
        if strict and sorts:
            doubtful.setdefault(sorts, []).append(number)
    return loose, [
        (source, exact, globs.build(wild) if wild else None, _nest(ranges), doubtful)
        for source, (exact, wild, ranges, doubtful) in drawers.items()
    ]


def _nest(ranges: list[tuple[tuple[float, float], int]]) -> list[tuple[list[float], list[float], list[int]]]:
    """Ranges in rows along which both ends rise, so that two bisections find all that hold a number."""
    from bisect import bisect_left

    rows: list[tuple[list[float], list[float], list[int]]] = []
    tops: list[float] = []
    for (low, high), number in sorted(ranges):
        at = bisect_left(tops, -high)
        if at == len(rows):
            rows.append(([], [], []))
            tops.append(0)
        tops[at] = -high
        rows[at][0].append(low)
        rows[at][1].append(high)
        rows[at][2].append(number)
    return rows


def in_drawers(drawers: list[Any], args: dict[str, Any], scope: Scope) -> set[int]:
    found: set[int] = set()
    for source, exact, wild, rows, doubtful in drawers:
        if type(source) is str:
            for text in scope_values(scope, source):
                found.update(globs.candidates(wild, text))
            continue
        value = conditions.argument(args, source)
        sort = conditions.sort_of(value)
        key = _key(sort, value)
        if key in exact:
            found.update(exact[key])
        if wild and sort == "text":
            found.update(globs.candidates(wild, value))
        if rows and sort == "number":
            from _bisect import bisect_left, bisect_right

            for lows, highs, numbers in rows:
                found.update(numbers[bisect_left(highs, key) : bisect_right(lows, key)])
        for sorts, numbers in doubtful.items():
            if sort not in sorts:
                found.update(numbers)
    return found
