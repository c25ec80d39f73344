"""Removing, copying, moving and linking files."""

from __future__ import annotations

import os

from sayso._analysis.shell import roles
from sayso._analysis.shell.context import inside, normal
from sayso._analysis.shell.invocation import pattern_words
from sayso._analysis.shell.values import HOLE, TEXT, Matched, Origin, Unknown, piece_of, splits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation


def remove(call: Invocation) -> None:
    for word in call.options.operands:
        delete(call, word, recursive=call.entry.recursive)
    if call.program == "rm" and call.entry.recursive:
        # A rule against `rm -rf` means it in any spelling.
        forms = ("-r", "-rf", "-fr") if call.options.has("-f", "--force") else ("-r",)
        call.part.aliases += [pattern_words(["rm", form, *call.options.operands]) for form in forms]
    # rm and rmdir are also PowerShell's and cmd's names.
    if any(word[1:2] == ":" or word.lower() == "/s" for word in call.arguments):
        from sayso._analysis.shell.special.windows import hazard_in

        call.part.hazard = call.part.hazard or hazard_in(call.scene, call.part.text)


def delete(call: Invocation, word: str, *, recursive: bool) -> None:
    path = call.path(word)
    recursive = recursive and not (path is not None and os.path.isfile(path))
    call.access("delete", word, own=True, recursive=recursive)
    if path is not None:
        _forget_folders(call, normal(path))
    emptied = _emptied(call, word) if call.entry.recursive or recursive else None
    if emptied and is_vital(call, emptied) and not _is_temp_root(call, emptied):
        call.part.hazard = "wipe"
    if recursive and path is not None and is_vital(call, _located(path)):
        call.part.hazard = "wipe"
    if recursive and not (path is not None and is_disposable(call, _located(path))):
        call.become("discard")
    if emptied and not is_disposable(call, emptied):
        call.become("discard")


def _located(path: str) -> str:
    """Resolved but for the last name: removing a link leaves its target alone."""
    folder, _, name = path.rpartition("/")
    return (
        os.path.realpath(path)
        if name in ("", ".", "..")
        else normal(f"{os.path.realpath(folder or '/')}/{name}")
    )


def _emptied(call: Invocation, word: str) -> str | None:
    """The folder whose every entry a glob such as `dir/*` names."""
    pattern = word.pattern if isinstance(word, Matched) else word.source if isinstance(word, Unknown) else ""
    folder, slash, name = pattern.rstrip("/").rpartition("/")
    if "*" not in name or name.strip("*?") not in ("", "."):
        return None
    path = call.path(folder + slash)
    return None if path is None or "$" in folder else os.path.realpath(path)


def _temp_roots(call: Invocation) -> list[str]:
    named = os.environ.get("TMPDIR", "").rstrip("/")
    return [
        os.path.realpath(root) for root in (*call.scene.lists("places")["temp"], named) if root[:1] == "/"
    ]


def _is_temp_root(call: Invocation, real: str) -> bool:
    return real in _temp_roots(call)


def is_vital(call: Invocation, real: str) -> bool:
    """Whether this is the root, a home, a workspace, a system folder, or holds one."""
    scene = call.scene
    if any(inside(os.path.realpath(folder), real) for folder in (scene.home, *scene.workspace)):
        return True
    if scene.in_workspace(real):
        return False
    places = scene.lists("places")
    real = real.removeprefix("/private")
    return real in places["system"] or real.rpartition("/")[0] in places["system_parents"]


def is_disposable(call: Invocation, real: str) -> bool:
    """Whether this is build output, a cache or scratch, so that losing it loses no work."""
    scene = call.scene
    places = scene.lists("places")
    for root in map(os.path.realpath, scene.workspace):
        if inside(real, root):
            folder = root
            for name in real[len(root) :].split("/")[1:]:
                if name in places["caches"] or name.endswith(".egg-info"):
                    return True
                # `build` is output beside a project's manifest, and may be source anywhere else.
                if name in places["outputs"] and (
                    folder == root or any(os.path.exists(f"{folder}/{m}") for m in places["manifests"])
                ):
                    return True
                folder += "/" + name
            return False
    if inside(real, os.path.realpath(scene.home)):
        return False
    return any(inside(real, root) and real != root for root in _temp_roots(call))


def _pairs(call: Invocation) -> list[tuple[str, str]]:
    """Each source, with the name that it gets."""
    operands = call.options.operands
    folders = call.options.values("-t", "--target-directory")
    if folders:
        sources, target = operands, folders[-1]
    elif len(operands) == 1:
        sources, target = operands, piece_of(operands[0], HOLE) if splits(operands[0]) else "."
    else:
        sources, target = operands[:-1], "".join(operands[-1:])
    path = call.path(target)
    exact = call.options.has("-T", "--no-target-directory") or path is None
    into = not exact and bool(
        folders or len(sources) > 1 or target.endswith("/") or os.path.isdir(path or "")
    )
    # The line itself may make or remove the folder, or the flag may say not to follow a link to one.
    earlier = len(call.scene.parts) > 1 and any(p.kind != "read" for p in call.scene.parts[:-1])
    pairs = []
    for source in sources:
        name = source.rstrip("/").rpartition("/")[2]
        if into or (earlier and not exact and not os.path.isfile(path or "")):
            pairs.append((source, f"{target.rstrip('/')}/{name}"))
        if not into or (call.program == "ln" and call.options.has("-n", "-h", "--no-dereference")):
            pairs.append((source, target))
        elif source.endswith("/") and call.program == "cp":
            # BSD's cp copies the contents of `source/`.
            pairs += [(source + entry, f"{target.rstrip('/')}/{entry}") for entry in _entries(call, source)]
    return pairs


def _entries(call: Invocation, word: str) -> list[str]:
    try:
        names = os.listdir(call.path(word) or "")
    except OSError:
        return []
    call.scene.spend(len(names))
    return names


def _may_be_folder(call: Invocation, word: str) -> bool:
    path = call.path(word)
    if path is None or os.path.isdir(path) or word.endswith(("/", "/.")):
        return True
    return not os.path.isfile(path) and any(part.kind != "read" for part in call.scene.parts[:-1])


def _remember(call: Invocation, new: str, old: str | None, *, is_link: bool) -> None:
    path = call.path(new)
    if path is not None and old is not None:
        call.scene.copies.append((normal(path), old, is_link or os.path.islink(old)))
        if normal(old) in call.scene.downloads:
            call.scene.downloads.add(normal(path))


def copy(call: Invocation) -> None:
    pairs = _pairs(call)
    for source, target in pairs:
        deep = call.entry.recursive and _may_be_folder(call, source)
        roles.read(call, "print" if target.startswith("/dev/std") else "read", source)
        roles.write(call, target, recursive=deep)
        path = call.path(target)
        if deep and path is not None and is_vital(call, os.path.realpath(path)):
            # Pouring a folder into the workspace's root can replace any file in it.
            call.become("other")
    for source, target in pairs:
        _remember(call, target, call.path(source), is_link=False)


def move(call: Invocation) -> None:
    pairs = _pairs(call)
    for source, target in pairs:
        deep = _may_be_folder(call, source)
        call.access("read", source, recursive=deep)
        call.access("delete", source, recursive=deep)
        roles.write(call, target, recursive=deep)
        old, new = call.path(source), call.path(target)
        if old is None or new is None:
            continue
        _forget_folders(call, normal(old))
        hidden = is_disposable(call, _located(new)) and not is_disposable(call, _located(old))
        if target == "/dev/null" or is_vital(call, _located(old)) or (deep and hidden):
            call.become("discard")
    for source, target in pairs:
        _remember(call, target, call.path(source), is_link=False)


def link(call: Invocation) -> None:
    """A link is a second name, so making one is judged as reading and writing what it points to."""
    relative = call.options.has("-s", "--symbolic") and not call.options.has("-r", "--relative")
    made = []
    for source, target in _pairs(call):
        if relative and not source.startswith("/") and "/" in target:
            source = f"{target.rpartition('/')[0]}/{source}"
        call.access("read", source)
        call.access("write", source)
        roles.write(call, target)
        made.append((target, call.path(source)))
    for target, old in made:
        _remember(call, target, old, is_link=True)


def make_folder(call: Invocation) -> None:
    for word in call.options.operands:
        roles.write(call, word)
        path = call.path(word)
        if path is not None and not call.options.has("-m", "--mode") and _can_make(call, normal(path)):
            # `false && mkdir x` makes nothing, so the state has to vouch for the folder too.
            call.scene.folders.add(normal(path))
            call.expansion.state = call.expansion.state.set(normal(path), "")


def _forget_folders(call: Invocation, path: str) -> None:
    call.scene.spend(len(call.scene.folders) // 16)
    call.scene.folders = {made for made in call.scene.folders if not inside(made, path)}


def _can_make(call: Invocation, path: str) -> bool:
    if os.path.lexists(path):
        return os.path.isdir(path)
    parent = os.path.dirname(path)
    while call.options.has("-p", "--parents") and not os.path.lexists(parent):
        parent = os.path.dirname(parent)
    return os.path.isdir(parent) and os.access(parent, os.W_OK)


def make_temp(call: Invocation) -> None:
    templates = call.options.operands
    if call.options.has("-p", "--tmpdir") or (templates and not call.options.has("-t")):
        folder = "".join(call.options.values("-p", "--tmpdir")[-1:])
        name = os.path.join(folder, *templates[:1] or ["tmp.XXXXXXXXXX"])
    else:
        name = "/tmp/" + "".join(templates[:1] or ["tmp.XXXXXXXXXX"])
    roles.write(call, name)
    if HOLE not in name and "XXX" in name:
        call.output = Origin(TEXT, exact=name)


def dd(call: Invocation) -> None:
    for word in call.arguments:
        key, _, value = word.partition("=")
        if key == "if":
            call.access("read", piece_of(word, value))
        elif key == "of":
            roles.write(call, piece_of(word, value))
        if HOLE in key or splits(word):
            call.access("write", word)


def chmod(call: Invocation) -> None:
    modes = [word for word in call.arguments if word[:1] == "-" and not word.strip("-rwxX")]
    operands = call.options.operands
    mode, files = (modes[0], operands) if modes else ("".join(operands[:1]), operands[1:])
    numeric = mode.isdigit() and len(mode.lstrip("0")) <= 3 and mode[-1] not in "2367"
    symbolic = mode and not mode.strip("ugoa+-=rwxX,") and "s" not in mode and "t" not in mode
    if not (numeric or (symbolic and ("w" not in mode or mode[0] in "u-+"))):
        call.become("other")
    for word in files:
        call.access("write", word, recursive=call.entry.recursive)


def on_device(call: Invocation) -> None:
    """A disk tool: a hazard when it is pointed at a device and doesn't only list."""
    devices = tuple(call.scene.lists("places")["devices"])
    named = any(normal(call.path(word) or "/").startswith(devices) for word in call.arguments)
    if named and not {"-l", "--list", "print", "-p", "--print"} & set(call.arguments):
        call.part.hazard = "device"


def format_device(call: Invocation) -> None:
    """Formatting an image file harms no device."""
    words = call.arguments
    if any(word.endswith(".img") for word in words) and not any("/dev" in w or HOLE in w for w in words):
        call.part.hazard = None
