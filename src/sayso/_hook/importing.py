"""A shorter way to sayso's own modules, for a hook process alone.

A hook imports about a hundred small modules, and Python's general search for each takes longer than
running it. This goes straight to the file and to Python's own compiled copy, which it checks as Python
does. Whatever is unusual is left to Python.
"""

from __future__ import annotations

import marshal
import os
import sys

# What `importlib.machinery` hands out, without importing `importlib`.
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import MAGIC_NUMBER, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


class _Loader(SourceFileLoader):
    source: os.stat_result

    def get_code(self, fullname: str) -> Any:
        folder, _, name = self.path.rpartition(os.sep)
        compiled = f"{folder}{os.sep}__pycache__{os.sep}{name[:-2]}{sys.implementation.cache_tag}.pyc"
        # PEP 552: no flags, then the source's time and size.
        time, size = int(self.source.st_mtime) % 2**32, self.source.st_size
        header = MAGIC_NUMBER + bytes(4) + time.to_bytes(4, "little") + size.to_bytes(4, "little")
        try:
            with open(compiled, "rb", buffering=0) as file:
                data = file.read()
            if data.startswith(header):
                return marshal.loads(data[len(header) :])
        except OSError:
            pass
        return super().get_code(fullname)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith("sayso.")):
            return None
        stem = path[0] + os.sep + name.rpartition(".")[2]
        for file, folders in ((stem + ".py", None), (stem + os.sep + "__init__.py", [stem])):
            try:
                source = os.stat(file)
            except OSError:
                continue
            loader = _Loader(name, file)
            loader.source = source
            spec = ModuleSpec(name, loader, origin=file)
            spec.has_location, spec.cached, spec.submodule_search_locations = True, "", folders
            return spec
        return None


def shorten_imports() -> None:
    # Either would put the compiled copies elsewhere.
    if not sys.flags.optimize and sys.pycache_prefix is None:
        sys.meta_path.insert(0, _Finder())
