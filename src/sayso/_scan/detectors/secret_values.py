"""Telling a secret from what else follows a secret's name: code, references, labels and other names.

The patterns here are compiled by `re` when they are first used, so that importing this costs nothing.
"""

from __future__ import annotations

import re

from sayso._scan.detector import MASK_OPENING, words
from sayso._scan.detectors.secret_names import DIGITS, LETTERS, Rank

_PLACEHOLDERS = frozenset(
    b"none null nil true false undefined string str bytes required optional redacted hidden masked empty"
    b" yes no todo example placeholder unset default".split()
)
#: The start of a variable, a template, a path, a pattern or a secret manager's address.
_REFERENCE = (
    rb"\$(?:[{(]|\$?(?:[A-Za-z_][A-Za-z_]*+\d?|[A-Z_][A-Z\d_]*+|\d)(?:$|[\s$/.:,;)\[\"'\\-]))"
    rb"|[#@%]\{|\{[{%$]|\\+[($]|<[%?]|%(?:[(<]|\w+%|[\d.]*[a-z]\b)|`[\w./$-]+(?:\s|`|$)"
    rb"|\{[^{}]*(?:\}|$)|<[^<>]*(?:>|$)|\([^()]*(?:\)|$)|\[[\w -]*\]$|(?i:your|bearer <)"
    rb"|(?:~|\.\.?)?/[\w.${}/*<> -]*$|\.\.|(?:secret|op)://|arn:aws|vault:|ref\+|projects/|@Microsoft\."
    rb"|@[A-Za-z]+(?:\.[A-Za-z]+)+@?$|@\w+@$|\^.*(?:\(\?=|\w-\w\]).*\$$"
    rb"|ENC[\[(]|env[(:]|[\w./: -]*(?:[$#]\{|\{\{)[\w .].*\}"
)
_WHOLE_REFERENCE = rb"[$#%]?\{.*\}|\$\(.*\)|\$\w+|%\w+%|<.*>|[\w./:~-]+"
_WORD = rb"[A-Z]?[a-z]{2,}|(?<![A-Za-z\d])[A-Z]{3,}(?![A-Za-z])"
_UNPRONOUNCEABLE = rb"^[^aeiouy]*$|[^aeiouy]{5}|q[^ul]|[jvz][^aeiouys]|[^aeioubdnry][jxz]|^..$"
#: Neighbours that are common in generated text, and scarce in names.
_IRREGULAR = rb"[a-z](?=[A-Z])|\d(?=[A-Za-z])|[A-Za-z](?=\d)|[A-Z](?=[A-Z][a-z])"
SIZED_TYPE = rb"(?:[A-Za-z]+(?:8|16|32|64|128|256|384|512|25519)|OAuth[12]|X509)(?:[A-Z][A-Za-z]+\d?)*"
#: An expression or a type whose strings and closed brackets have each become `()`. It may run on.
_EXPRESSION = (
    rb"(?:[!&*~+:@\\?-]{0,3}|\.\.\.)(?:\$?\w++|\(\))"
    rb"(?:(?:[?!]?\.#?|->|::?|\|\|?|\?\?|&&|=>|[!=]==?|[\\/+*,-])[$@]?\w++|[?!|+]?\.?\(\)\w*+)*+"
    rb"(?:[?!]?[(\[{<].*[(\[{<,:]|[?!]?[(\[{<]|[?!]?[)\]}>]*+[,;:.\\]?)"
)
_PLAIN_CALL = rb"[A-Za-z_][A-Za-z_.]++(?:\((?:[A-Za-z_.]*+(?:\)[;,]?|,))?|(?<=[A-Z_]{2})![;,])"
_INNER_CAPITAL = rb"(?=.*[a-z])(?=.+[A-Z])[A-Za-z\d]+"
_CLOSED = rb"""\([^()\[\]{}]*\)|\[[^()\[\]{}]*\]|\{[^()\[\]{}]*\}|<[\w,.|?()]*>|"[^"]*"|'[^']*'|`[^`]*`"""
_SECRET_WORDS = (b"pass", b"pwd", b"secret", b"token", b"key", b"credential")
#: The words for a password, a key and a secret in the languages that forms are often translated into.
_TRANSLATIONS = (
    *("password", "passwort", "kennwort", "mot de passe", "contraseña", "contrasenya", "clave", "senha"),
    *("palavra-passe", "wachtwoord", "lösenord", "passord", "adgangskode", "kodeord", "salasana", "hasło"),
    *("heslo", "geslo", "jelszó", "parola", "parolă", "parole", "parool", "şifre", "lozinka", "zaporka"),
    *("slaptažodis", "kata sandi", "kata laluan", "mật khẩu", "lykilorð", "pasahitza", "contrasinal"),
    *(
        "wagwoord",
        "nenosiri",
        "fjalëkalim",
        "fjalëkalimi",
        "cyfrinair",
        "şifrə",
        "parol",
        "pasvorto",
        "sandi",
    ),
    *("pasfhocal", "šifra", "salasõna", "schlüssel", "geheimnis", "secreto", "segredo", "segreto", "sleutel"),
)
#: A name that starts with one of these is a caption's, if its value is a capitalised word.
_CAPTION_WORDS = frozenset(
    b"show hide toggle forgot forgotten reset change confirm repeat enter copy generate wrong invalid"
    b" incorrect weak strong label".split()
)
_RULE = r"(?:required|nullable|sometimes|optional|confirmed|bail|string|hashed|(?:min|max)[:=]\d+)"
_SLUG = rb"[a-z][a-z\d]{0,15}(?:[-._/](?:[a-z]+\d?|v?\d{1,4}|k8s))*"
#: In Kubernetes and Helm, `tlsSecret` and the like hold the name of the object that holds the secret.
_OBJECT_KINDS = frozenset(b"existing pull tls ssl cert certificate ca credentials password external".split())
_SECRET_OWNERS = frozenset(b"client app api jwt session cookie signing webhook".split())
_OBJECT_WORDS = frozenset(b"creds credentials tls cert certs config secrets".split())


def is_placeholder(value: bytes) -> bool:
    """Say whether a value only tells where the secret comes from, or that there is none."""
    lower = value.lower()
    if lower in _PLACEHOLDERS or lower.startswith(MASK_OPENING.encode()) or not lower.strip(b"x*.-_ #"):
        return True
    # A version, as in a lock file's `"auth-token": "^3.0.0"`.
    if b"." in value and re.fullmatch(rb"[\^~<>=v ]*+[\d.]++(?:-[\w.+-]*)?", lower):
        return True
    if re.match(_REFERENCE, value[:200]) is None or is_generated(value):
        return False
    return not is_scrambled(value) or len(value) < 10 or re.fullmatch(_WHOLE_REFERENCE, value) is not None


def is_name(value: bytes) -> bool:
    """Say whether a value is only letters and separators, as words and identifiers are."""
    return not value.translate(None, LETTERS + b"_.- :/")


def is_wordy(value: bytes) -> bool:
    """Say whether most of a value, less the punctuation of names and calls, is words that can be spoken."""
    value = value[:200].replace(b"25519", b"")
    found = (word for word in re.findall(_WORD, value) if not re.search(_UNPRONOUNCEABLE, word.lower()))
    return sum(map(len, found)) >= 0.62 * len(value.translate(None, b"_.-/:$ ()[]{}'\""))


def is_generated(value: bytes) -> bool:
    """Say whether a value mixes cases and digits as only a generator does, whatever its punctuation."""
    if len(value) < 10 or b" " in value or value.islower() or value.isupper():
        return False
    return len(re.findall(_IRREGULAR, value[:200])) >= 2 + len(value[:200]) // 24 and not is_wordy(value)


def looks_random(value: bytes) -> bool:
    if b" " in value or b"://" in value or len(value) < 12:
        return False
    return len(value.translate(None, DIGITS)) < len(value) or is_generated(value)


def repeats_the_name(value: bytes) -> bool:
    """Say whether a value is code or a caption, as in `password=new_password` or "Enter the secret"."""
    lower = value.lower()
    return is_name(value) and any(word in lower for word in _SECRET_WORDS)


def is_label(name: bytes, value: bytes) -> bool:
    """Say whether a value is what a form shows beside a password, or the rules that it holds one to."""
    if len(value) > 200:
        return False
    text = value.decode("utf-8", "replace").strip(" .:?!*…¿¡。：？")  # noqa: RUF001
    if re.fullmatch(rf"(?:[\w:=,]+\|)*{_RULE}(?:[|,].+)?|.+\|{_RULE}", text):
        return True
    parts = re.split(r"[,.:]? \(?|['’/-]|[)、]", text)  # noqa: RUF001
    if not text or not all(part.isalpha() or len(part) < 3 for part in parts):
        return False
    lower = text.lower()
    if (
        text.istitle()
        and text.isalpha()
        and not name.isupper()
        and not _CAPTION_WORDS.isdisjoint(words(name)[:1])
    ):
        return True
    if " " not in text:
        # Scripts from Greek on have too many words for a password to list, and are seldom typed as one.
        return min(text) >= "\u0370" or (parts[-1].istitle() and lower.endswith(_TRANSLATIONS))
    if b"phrase" in name.lower():
        return False
    is_sentence = text[0].isupper() and text.split()[1].islower()
    return is_sentence or max(text) >= "\u0370" or any(word in lower for word in _TRANSLATIONS)


def names_a_secret(name: bytes, value: bytes) -> bool:
    """Say whether a setting gives the name under which a secret is kept, as `existingSecret` does."""
    parts = words(name)
    if b"secret" not in parts or len(value) > 63 or not re.fullmatch(_SLUG, value):
        return False
    if not _OBJECT_KINDS.isdisjoint(parts[:-1]):
        return len(words(value)) > 1 or value.isalpha()
    is_versioned = re.search(rb"-v\d\d?$", value) is not None and _SECRET_OWNERS.isdisjoint(parts)
    return not name.isupper() and (is_versioned or not _OBJECT_WORDS.isdisjoint(words(value)))


def is_secret(rank: Rank, value: bytes) -> bool:
    """Say whether a value that is known to be literal text is a secret, given the rank of its name."""
    if rank == Rank.NOT or len(value) < 4 or is_placeholder(value):
        return False
    if rank == Rank.UNLIKELY:
        # Sixteen hex digits are a digest of something, more often than a key.
        return looks_random(value) and not is_wordy(value) and not re.fullmatch(rb"[\da-f]{,16}", value)
    if rank == Rank.PERHAPS:
        return looks_random(value) or (len(value) >= 12 and is_scrambled(value))
    if rank == Rank.LIKELY:
        return len(value) >= 6 and b" " not in value and (not is_name(value) or len(value) >= 12)
    return True


def is_scrambled(value: bytes) -> bool:
    """Say whether a value is one run of both cases, with few words in it. This is weaker than generated."""
    return b" " not in value and value.lower() != value != value.upper() and not is_wordy(value)


def is_mixed(value: bytes) -> bool:
    """Say whether a string is long, and scrambled or one word with capitals inside it, as a name may be."""
    return len(value) >= 12 and (is_scrambled(value) or re.fullmatch(_INNER_CAPITAL, value) is not None)


def is_expression(word: bytes) -> bool:
    """Say whether text with no spaces has the form of code, such as `env["A"]`, `List<Key>;` or `get(`."""
    if len(word) > 200:
        return False
    for _ in range(4):
        word = re.sub(_CLOSED, b"\0", word)
    return re.fullmatch(_EXPRESSION, word.replace(b"\0", b"()")) is not None


def is_call(word: bytes) -> bool:
    """Say whether an expression is so plainly a call or an attribute that its names may be anything."""
    return re.fullmatch(_PLAIN_CALL, word) is not None


def is_variable(value: bytes, *, setting: bool) -> bool:
    """Say whether an unquoted word is more likely a variable or a type than a secret.

    `setting` says that it follows an `=` with no spaces, and no comma or bracket ends it.
    """
    if is_generated(value):
        return False
    letters = value.translate(None, DIGITS)
    camel_case = value[:1].islower() and not value.islower() and letters.isalpha() and len(words(value)) <= 3
    if camel_case and not setting and len(value) - len(letters) <= 2 and (len(value) < 12 or is_wordy(value)):
        return True
    if not setting and len(value) < 40 and re.fullmatch(SIZED_TYPE, value):
        return True
    if looks_random(value) and b"." not in value:
        return False
    if b"." in value and re.sub(rb"[.?]|!$", b"_", value).decode("latin-1").isidentifier():
        return True
    return not setting and (is_name(value) or len(value) < 6)
