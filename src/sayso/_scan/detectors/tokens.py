"""Secrets that are recognised by their own shape: providers' tokens, JWTs and private keys."""

from __future__ import annotations

from typing import Any

from sayso._scan.detector import START, Detector, Span

_ALNUM = "[A-Za-z0-9]"
_URLSAFE = r"[\w-]"
#: Prefixes, and the pattern of what follows. Each token holds 16 letters, digits, `_` or `-` in a row.
PROVIDERS = (
    ("ghp_ gho_ ghu_ ghs_ ghr_", _ALNUM + "{20,}"),  # GitHub
    ("github_pat_", r"\w{22,}"),
    ("glpat- gldt- glrt- glptt- glcbt-", _URLSAFE + r"{20,}(?:\.\w{2}\.\w{9})?"),  # GitLab
    ("sk-", _URLSAFE + "{20,}"),  # Anthropic, OpenAI, OpenRouter, DeepSeek
    ("sk_live_ sk_test_ rk_live_ rk_test_ whsec_", _ALNUM + "{16,}"),  # Stripe
    ("AKIA ASIA ABIA ACCA", r"[A-Z0-9]{16}\b"),  # AWS
    ("AIza", _URLSAFE + "{35,}"),  # Google
    ("ya29. GOCSPX-", _URLSAFE + r"{24,}(?:\.[\w-]{16,})*"),
    ("xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xapp-", r"\d[A-Za-z0-9-]{15,}"),  # Slack
    ("hooks.slack.com/services/", r"T\w+/B\w+/\w{16,}"),
    ("discord.com/api/webhooks/", r"\d{16,20}/[\w-]{32,}"),
    ("npm_ hf_ gsk_ r8_ xai- pplx-", _ALNUM + "{30,}"),  # npm, Hugging Face, Groq, Replicate, xAI, Perplexity
    ("pypi-Ag", _URLSAFE + "{40,}"),
    ("rubygems_ dop_v1_ doo_v1_ shpat_ shpss_ shpca_ sbp_ dapi sayso_", "[0-9a-f]{32,}"),
    ("SG.", r"[\w-]{16,32}\.[\w-]{32,}"),  # SendGrid
    ("dckr_pat_ hvs. sq0atp- sq0csp- tskey- sb_secret_", _URLSAFE + "{22,}"),
    ("lin_api_ ntn_ nfp_ glsa_ lsv2_pt_ lsv2_sk_ dp.pt. sntryu_", r"\w{32,}"),
    ("ATATT3", r"[\w=-]{40,}"),  # Atlassian
    ("AGE-SECRET-KEY-1", "[A-Z0-9]{50,}"),
    # JWTs, by their header's first key. Any JSON in base64, such as a source map, starts with eyJ.
    ("eyJ", r"(?:(?:hbGci|0eXAi|raWQi|4N[A-Z]|jdHki|qa3Ui|ub25j)[\w-]{8,}|[\w-]{13,64})\.e[\w-]{2,}\.[\w-]*"),
)
_PREFIXES = tuple(prefix for prefixes, _ in PROVIDERS for prefix in prefixes.split())
_RUN = bytes(97 if byte < 128 and (chr(byte).isalnum() or byte in b"_-") else 32 for byte in range(256))
_TELEGRAM = r"(?:bot)?\d{8,10}:AA[\w-]{32,}"
_PLACES = (*(prefix.encode() for prefix in _PREFIXES), b":AA")


def _confirm_token(match: Any, before: bytes) -> Span | None:
    token = match.group(1)
    # Slugs such as `sk-learn-is-a-library-for-python` have no long part, and no capitals among digits.
    if token.startswith(b"sk-") and token.islower() and max(map(len, token.split(b"-"))) < 16:
        return None
    span: Span = match.span(1)
    return span


def _hint_token(data: bytes) -> bool:
    if len(data) < 16 or data.translate(_RUN).find(b"aaaaaaaaaaaaaaaa") < 0:
        return False
    return max(map(data.find, _PLACES)) >= 0


def _alternatives(prefixes: str) -> str:
    return "(?:" + prefixes.replace(".", r"\.").replace(" ", "|") + ")"


TOKEN = Detector(
    "secret",
    START + "(" + "|".join(_alternatives(prefixes) + rest for prefixes, rest in PROVIDERS) + f"|{_TELEGRAM})",
    _confirm_token,
    hint=_hint_token,
)

_LABEL = "[A-Z0-9 ]{0,12}PRIVATE KEY(?: BLOCK)?-----"
#: What stands between a key's lines: a line end, also escaped, and the quotes, margin or line number of
#: source code, a diff or a listing.
_BREAK = r"""(?:[\s"',>#*→:|-]|\\+[nr]?)"""
_HEADERS = rf"(?:{_BREAK}+(?:Proc-Type|DEK-Info|Version|Comment): [\w ,.()/:-]+)*"
_BASE64 = "[A-Za-z0-9+/=]"
#: A search's output starts each line with the file's name.
_GAP = rf"(?:{_BREAK}+(?:[\w./-]+:)?(?:[\d+]+{_BREAK}+)?)"

PRIVATE_KEY = Detector(
    "secret",
    # A key that is cut short has no last line, and is a secret all the same.
    rf"-----BEGIN{_LABEL}{_HEADERS}{_GAP}?{_BASE64}{{16,}}(?:{_GAP}{_BASE64}{{16,}})*"
    rf"(?:(?:{_GAP}{_BASE64}{{1,15}}){{0,2}}{_GAP}?-----END{_LABEL})?"
    rf"|-----BEGIN{_LABEL}(?:\s|\\n)*(?:{_BASE64}+(?:\s|\\n)*)+-----END{_LABEL}",
    needle="PRIVATE KEY",
    signs=("PRIVATE KEY",),
)
DETECTORS = (PRIVATE_KEY, TOKEN)
