"""From a policy's files to a CompiledPolicy.

files.py  reads a file and those that it extends, and compiles each by itself, with rules.py and origins.py
keys.py   says for each key how it merges, whether it waits for trust, and what `locked` holds
merge.py  makes one policy of them
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from sayso._model.errors import PolicyError
from sayso._policy.compiled import CompiledPolicy
from sayso._policy.load.files import Reader, Source
from sayso._policy.load.merge import Layer, merge
from sayso._policy.policy import Policy
from sayso._scan.record import mask_text


def load_policy(path: str | os.PathLike[str]) -> Policy:
    return Policy(compile_policy(os.fspath(path)))


def load_text(text: str, path: str | os.PathLike[str] = "sayso.toml") -> Policy:
    """Load a policy from `text`, as if it were the file at `path`."""
    return Policy(compile_policy(os.fspath(path), text))


def compile_policy(path: str, text: str | None = None, read: dict[str, str] | None = None) -> CompiledPolicy:
    """Compile the policy at `path`, or `text` as if it were that file.

    `read` is filled with each file's digest even on an error, so that a caller can wait for an edit.
    """
    source, absolute = Source({} if read is None else read), os.path.abspath(path)
    with masked_errors():
        data = None if text is None else text.encode("utf-8", "surrogatepass")
        files = Reader(source, os.path.dirname(absolute)).read(path, data)
    return merge([Layer(files)], absolute, source.digests)


@contextmanager
def masked_errors() -> Iterator[None]:
    """Mask secrets in a PolicyError. It may quote a file, and goes to terminals, logs and agents."""
    try:
        yield
    except PolicyError as error:
        if (said := mask_text(str(error))) != str(error):
            error.args, error.__cause__, error.__context__ = (said,), None, None
        raise
