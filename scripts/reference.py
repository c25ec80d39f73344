"""Generate the manual's reference pages from the code, and add new public names to the pinned surface.

With --check, change nothing, and fail if any of those files is out of date.
"""

import argparse
import importlib
import inspect
import json
import pkgutil
import re
import sys
from pathlib import Path

import sayso
import sayso.integrations
from sayso._api.options import ToolOptions
from sayso._cli.main import build_parser
from sayso._model.value import Report
from sayso._policy.json_schema import json_schema

ROOT = Path(__file__).resolve().parents[1]
PINNED = ROOT / "tests" / "released" / "surface.txt"
MARK = "<!-- What follows is written by scripts/reference.py. -->\n"
#: Users never construct these classes, so their constructors are not public.
MADE_BY_SAYSO = (BaseException, Report, sayso.Session, sayso.AsyncSession)
HTTP_METHODS = ("get", "post", "put", "patch", "delete")


def commands(parser=None):
    """Yield the parser of every command and subcommand."""
    for action in (parser or build_parser())._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield command
                yield from commands(command)


def arguments(command):
    hidden = (argparse._HelpAction, argparse._SubParsersAction)
    return [action for action in command._actions if not isinstance(action, hidden)]


def cli_page():
    for command in commands():
        yield f"## {command.prog}\n\n{command.description or ''}\n"
        rows = []
        for action in arguments(command):
            if action.help != argparse.SUPPRESS and action.dest not in ("policy", "store"):
                value = (
                    "{" + ",".join(action.choices) + "}"
                    if action.choices
                    else action.metavar or action.dest.upper()
                )
                usage = " ".join([*action.option_strings[-1:], *[str(value)] * (action.nargs != 0)])
                rows.append(f"| `{usage}` | {(action.help or '').replace('%%', '%').replace('|', '/')} |")
        if rows:
            yield "\n".join(["| Argument | |", "|---|---|", *rows]) + "\n"


def public():
    """Yield each public object with its full name."""
    modules = [sayso]
    for package in (sayso, sayso.integrations):
        found = [
            it.name for it in pkgutil.iter_modules(package.__path__) if not (it.ispkg or it.name[0] == "_")
        ]
        modules += [importlib.import_module(f"{package.__name__}.{name}") for name in found]
    for module in modules:
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        it.replace(annotation=it.empty)
        for it in found
        if it.name not in ("self", "cls") and it.name[0] != "_"
    ]


def members(kind):
    """Return a class's public methods and fields, leaving out those that it inherits from other libraries."""
    own = [base for base in reversed(kind.__mro__) if base.__module__.startswith("sayso")]
    fields = {name: None for base in own for name in inspect.get_annotations(base)}
    foreign = {name for base in kind.__mro__ if base not in own for name in vars(base)}
    found = {**fields, **{name: it for base in own for name, it in vars(base).items()}}
    return {name: it for name, it in found.items() if name[0] != "_" and name not in foreign}


def made_by_users(thing):
    return not (inspect.isclass(thing) and issubclass(thing, MADE_BY_SAYSO))


def format_signature(name, function):
    return re.sub(r"<.*?>", "…", name + str(inspect.Signature(parameters(function))))


def api_page():
    for name, thing in public():
        short = name.rpartition(".")[2]
        yield f"## {name}\n"
        text = inspect.cleandoc(thing.__doc__ or "")
        heading = format_signature(short, thing) + "\n\n" if made_by_users(thing) else ""
        yield f"```text\n{heading}{text}\n```\n"
        if inspect.isclass(thing):
            methods = {
                key: it for key, it in members(thing).items() if inspect.isfunction(it) and key != "replace"
            }
            if fields := [key for key in members(thing) if key not in methods and key != "replace"]:
                yield "Fields: " + ", ".join(f"`{key}`" for key in fields) + ".\n"
            lines = []
            for key, method in methods.items():
                lines.append(format_signature(key, method))
                lines += [f"    {line}".rstrip() for line in (inspect.getdoc(method) or "").splitlines()]
            if lines:
                yield "```text\n" + "\n".join(lines) + "\n```\n"


def _signature_facts(name, function):
    """Yield facts about a signature that stay true unless a change would break a caller."""
    for place, it in enumerate(parameters(function)):
        if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD):
            yield f"{name} takes argument {place + 1}" + f" as {it.name}" * (it.kind != it.POSITIONAL_ONLY)
        else:
            yield f"{name} takes {str(it).partition('=')[0]}"
        if it.default is not it.empty:
            yield f"{name} defaults {re.sub('<.*>', '…', str(it))}"
    required = [it for it in parameters(function) if it.default is it.empty and "*" not in str(it)]
    yield f"{name} requires {len(required)}"


def _keys(prefix, schema):
    return (f"{prefix} {key}" for key in schema.get("properties", {}))


def surface():
    """Yield everything that programs may rely on, one fact a line."""
    for name, thing in public():
        yield name
        if made_by_users(thing):
            yield from _signature_facts(name, thing)
        if inspect.isclass(thing):
            yield from (
                f"{name} is a {it.__name__}" for it in thing.__mro__[1:] if it.__name__ in sayso.__all__
            )
            for key, member in members(thing).items():
                yield f"{name}.{key}"
                if inspect.isfunction(member):
                    yield from _signature_facts(f"{name}.{key}", member)
    yield from (f"sayso.Guard.tool takes {option}" for option in ToolOptions.__annotations__)
    for command in commands():
        yield command.prog
        for action in arguments(command):
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"{command.prog} {flag}"
                yield from (f"{command.prog} {flag} {choice}" for choice in action.choices or ())
    schema = json_schema()
    yield from _keys("policy", schema)
    for table, definition in schema["definitions"].items():
        yield from _keys(f"policy {table.removesuffix('Table').lower()}", definition)
    api = json.loads((ROOT / "docs" / "openapi.json").read_text())
    for path, operations in api["paths"].items():
        yield from (f"{method.upper()} {path}" for method in operations if method in HTTP_METHODS)
    for name, definition in api["components"]["schemas"].items():
        yield from _keys(f"HTTP {name}", definition)


def wanted():
    """Yield each generated file's path and the text that it should have."""
    for name, lines in (("cli.md", cli_page()), ("api.md", api_page())):
        page = ROOT / "docs" / name
        yield page, page.read_text("utf-8").partition(MARK)[0] + MARK + "\n" + "\n".join(lines)
    yield ROOT / "docs" / "sayso.schema.json", json.dumps(json_schema(), indent=2) + "\n"
    # Lines are only ever added, so that a test fails if something public disappears.
    yield PINNED, "\n".join(sorted({*PINNED.read_text("utf-8").splitlines(), *surface()})) + "\n"


def main(check):
    stale = [(path, text) for path, text in wanted() if not path.exists() or path.read_text("utf-8") != text]
    if check and stale:
        sys.exit(
            f"run scripts/reference.py; these are out of date: {', '.join(path.name for path, _ in stale)}"
        )
    for path, text in stale:
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    main("--check" in sys.argv)
