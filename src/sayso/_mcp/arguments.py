"""Reading a call's arguments as the server will, so that the policy judges what the server acts on.

Models sometimes write a list or an object as JSON inside a string. Some servers, such as those made with the
SDK, parse such strings, and others don't.
"""

from __future__ import annotations

import json
from typing import Any

from sayso._gateway import Policy
from sayso._mcp import wire
from sayso._mcp.wire import ProtocolError
from sayso._model.call import Call
from sayso._model.errors import InputError
from sayso._text.jsontext import parse

_ANY = frozenset({"string", "array", "object", "null"})
_MOST_PARTS = 200


def as_the_server_reads(call: Call, schema: Any, policy: Policy) -> Call:
    """Parse the string arguments that the tool's schema says are lists or objects.

    Where the schema allows both, the string is parsed only if that changes the policy's decision.
    """
    fields = wire.part(schema, "properties")
    if fault := wire.ambiguity({key: None for key in call.args if key not in fields}, fields):
        raise ProtocolError(wire.INVALID_PARAMS, fault)
    surely: dict[str, Any] = {}
    maybe: dict[str, Any] = {}
    for key, value in call.args.items():
        if key in fields and isinstance(value, str) and value.lstrip().startswith(("[", "{", "null")):
            types = _types(fields[key], schema)
            if "string" not in types or types & {"array", "object"}:
                (maybe if "string" in types else surely)[key] = _parsed(key, value)
    if not (surely or maybe):
        return call
    text = call.replace(args={**call.args, **surely})
    data = call.replace(args={**text.args, **maybe})
    return data if maybe and _decisions(policy, data) != _decisions(policy, text) else text


def _parsed(key: str, text: str) -> Any:
    try:
        return parse(text)
    except InputError as error:
        try:
            json.loads(text)
        except ValueError:
            return text
        except RecursionError:
            pass
        # A lenient parser would accept this text, and we can't know what it would make of it.
        raise ProtocolError(wire.INVALID_PARAMS, f"the argument {key[:60]} is {error}") from None


def _types(field: Any, schema: Any) -> frozenset[str]:
    """The JSON types that a field may take. If the schema doesn't say clearly, it may take any."""
    found: set[str] = set()
    parts = [field]
    for _ in range(_MOST_PARTS):
        if not parts:
            return frozenset(found)
        part = wire.part(parts.pop())
        named, reference = part.get("type"), part.get("$ref")
        choices = part.get("anyOf") or part.get("oneOf") or part.get("allOf")
        if named:
            found.update(map(str, named if isinstance(named, list) else [named]))
        elif isinstance(reference, str):
            parts.append(wire.part(schema, *reference.split("/")[1:]))
        elif isinstance(choices, list):
            parts += choices
        else:
            break
    return _ANY


def _decisions(policy: Policy, call: Call) -> list[Any]:
    """The decision both before and after any call that an `after` rule waits for."""
    decisions = [policy.decide(call, seen=seen) for seen in (frozenset(), frozenset(policy.after))]
    return [(one.effect, {rule.id for rule in one.rules}) for one in decisions]
