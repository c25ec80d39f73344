"""Reading the compose files and environment files of one command, within one limit for them all."""

from __future__ import annotations

import os
from typing import Any

from sayso._analysis.resolve_path import lookup_fails
from sayso._analysis.shell.parts import Danger
from sayso._model.errors import InputError
from sayso._text.files import read_text

MAX_BYTES = 256 * 1024
#: A YAML alias can make a short file stand for a huge one, so it counts as all the values that it stands for.
_MAX_VALUES = 20_000
#: Text counts too, as one value for this many characters.
_CHARACTERS = 64


def read(path: str) -> str:
    """Return a file's text, which is empty if there is no such file."""
    try:
        return read_text(path, MAX_BYTES) if os.path.isfile(path) or lookup_fails(path) else ""
    except InputError as error:
        raise Danger(f"depends on a file that can't be checked ({error})") from None


class Reader:
    def __init__(self) -> None:
        self._values = 0
        self._given: set[str] = set()

    def text(self, file: str) -> str:
        """Return an environment file's text the first time that it is asked for, and then nothing."""
        text = "" if file in self._given else read(file)
        self._given.add(file)
        self._count(len(text) // _CHARACTERS)
        return text

    def document(self, file: str) -> Any:
        import yaml  # Slow to import, and few commands need it.  # noqa: PLC0415

        sizes: dict[object, int] = {}

        class Loader(yaml.SafeLoader):
            def compose_node(loader, parent: yaml.Node | None, index: Any) -> Any:
                is_alias, before = loader.check_event(yaml.AliasEvent), self._values
                node = super().compose_node(parent, index)
                if is_alias:
                    # An alias with no size yet lies inside its own anchor, and so never ends.
                    self._count(sizes.get(node, _MAX_VALUES))
                else:
                    self._count(
                        1 + (len(node.value) // _CHARACTERS if isinstance(node, yaml.ScalarNode) else 0)
                    )
                    sizes[node] = self._values - before
                return node

        def untagged(loader: Loader, node: yaml.Node) -> Any:
            if isinstance(node, yaml.MappingNode):
                return loader.construct_mapping(node, deep=True)
            is_list = isinstance(node, yaml.SequenceNode)
            return loader.construct_sequence(node, deep=True) if is_list else node.value  # type: ignore[arg-type]

        # Compose has two tags of its own. Scalars stay text, since YAML's versions read them differently.
        for tag in ("!override", "!reset", *(f"tag:yaml.org,2002:{it}" for it in ("bool", "int", "float"))):
            Loader.add_constructor(tag, untagged)
        name = os.path.basename(file)
        if not os.path.isfile(file):
            raise Danger(f"names a compose file that isn't there ({name})")
        text = read(file)
        self._count(len(text) // _CHARACTERS)
        try:
            return yaml.load(text, Loader)
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            where = f" (line {mark.line + 1})" if mark else ""
            raise Danger(f"uses {name}, and that is not one YAML document{where}") from None

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > _MAX_VALUES:
            raise Danger(f"uses compose files with more than {_MAX_VALUES:,} values")
