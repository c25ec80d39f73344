"""Encrypting ("sealing") data that the store must keep unmasked, such as secrets.

The key is kept outside the store. It is $SAYSO_KEY, or else a private file in the user's state folder,
which is created when it is first needed.
"""

from __future__ import annotations

import base64
import os
from typing import TYPE_CHECKING

from sayso._model.digest import digest, short_id
from sayso._model.errors import StoreError
from sayso._model.folders import state_folder
from sayso._model.system import make_private_folder, open_private, sync
from sayso._model.text import install_extra
from sayso._text.files import decode_text

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

SHORTEST_KEY = 32
_FORMAT = "v1"
_NONCE = 12


class SealError(StoreError):
    """The key or the library is missing, or sealed text can't be decrypted. The message names the fix."""


def key_file() -> str:
    """Return where the key is kept if $SAYSO_KEY is unset. No agent may read or write this file."""
    return os.path.join(state_folder(), "key")


def seal(data: bytes, context: str) -> str:
    """Encrypt `data` to ASCII text.

    `context` names where the text will be stored. `unseal` needs the same context, so sealed text that
    is moved to another row can't be decrypted.
    """
    cipher, key_id = _cipher(create=True)
    nonce = os.urandom(_NONCE)
    sealed = nonce + cipher.encrypt(nonce, data, context.encode())
    return f"{_FORMAT}.{key_id}.{base64.b64encode(sealed).decode()}"


def unseal(text: str, context: str) -> bytes:
    cipher, key_id = _cipher(create=False)
    # Imported late, because cryptography is an extra.
    from cryptography.exceptions import InvalidTag  # noqa: PLC0415

    try:
        version, sealed_under, body = text.split(".")
        if version != _FORMAT:
            raise SealError("it was encrypted by a later sayso; upgrade sayso")
        if sealed_under != key_id:
            raise SealError(f"it was encrypted under another key; restore $SAYSO_KEY or {key_file()}")
        sealed = base64.b64decode(body)
        return cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], context.encode())
    except (InvalidTag, ValueError):
        raise SealError("its encrypted text was changed; restore the store from a backup") from None


def check_key(text: str) -> None:
    """Raise SealError unless `text` was sealed under the key that is in use."""
    if text.split(".")[1:2] != [_cipher(create=False)[1]]:
        raise SealError(f"they were encrypted under another key; restore $SAYSO_KEY or {key_file()}")


def outside_key(inner: bytes) -> bytes:
    """Derive a key for digests from the store's own key, `inner`, and the key outside the store.

    Someone who has only the store can't compute it. This works without the cryptography package.
    """
    return bytes.fromhex(digest(inner + _secret(create=True), b"sayso digest"))


def _cipher(create: bool) -> tuple[AESGCM, str]:
    try:
        # Imported late, because cryptography is an extra.
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # noqa: PLC0415
    except ImportError:
        raise SealError(f"encryption needs the cryptography package; {install_extra('vault')}") from None
    secret = _secret(create)
    return AESGCM(bytes.fromhex(digest(secret, b"sayso seal"))), digest(secret, b"sayso key id")[:8]


def _secret(create: bool) -> bytes:
    source, text = "$SAYSO_KEY", os.environ.get("SAYSO_KEY", "")
    if not text:
        source = key_file()
        try:
            if create and not os.path.exists(source):
                _make_key(source)
            text = _read_key(source)
        except FileNotFoundError:
            raise SealError(f"there is no key; set $SAYSO_KEY, or restore {source}") from None
        except (OSError, ValueError) as error:
            raise SealError(f"the key {source} can't be used ({error}); mend it or set $SAYSO_KEY") from None
    if len(text.strip()) < SHORTEST_KEY:
        raise SealError(f"{source} must hold {SHORTEST_KEY} characters or more; try `openssl rand -hex 32`")
    return text.strip().encode("utf-8", "surrogateescape")


def _read_key(path: str) -> str:
    with open(path, "rb") as file:
        return decode_text(file.read(4096), path)


def _make_key(path: str) -> None:
    """Create the key file.

    The key is written to a temporary file and then hard-linked into place. If processes race, one wins,
    and none reads half a key.
    """
    folder, draft = os.path.dirname(path), f"{path}.{short_id()}"
    make_private_folder(folder)
    try:
        with open(open_private(draft), "wb") as file:
            file.write(os.urandom(32).hex().encode() + b"\n")
        sync(draft)
        os.link(draft, path)
        sync(folder)
    except FileExistsError:
        pass
    finally:
        os.unlink(draft)
