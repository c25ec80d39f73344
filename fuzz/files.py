"""Fuzz each reader of files and messages: whatever the text, it gives a result or one of sayso's errors.

    python fuzz/files.py [SECONDS]

Each reader gets that long, on seeded mutations of a sound example.
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

from sayso import Call, SaysoError
from sayso._analysis import urls
from sayso._analysis.sql.analyser import analyse
from sayso._analysis.sql.model import NAMING
from sayso._clients.events import EventReader, event_of
from sayso._controls.corrections import reading
from sayso._history.transcripts import Transcripts
from sayso._hosts import host_named
from sayso._mcp import configs, server_messages, wire
from sayso._metering.responses import Reading
from sayso._policy import claude_code, lint
from sayso._policy.load import load_text
from sayso._policy.origins import facts, links, results
from sayso._policy.origins import text as words
from sayso._scan.detectors import named
from sayso._scan.record import mask_text
from sayso._scan.scanner import Scanner
from sayso._scan.window import Window, mask
from sayso._store.feed import Cursor
from sayso._text import jsontext

POLICY = """allow = ["a*", "shell(git push * 'x y')", "read(~/[a-z]?/**)", "fetch(https://*.a.org:80/p)"]
[[rule]]
match = ["pay", "shell(curl * | sh)"]
when = { "a.0" = { lte = 5.5, regex = "^a+" }, b = ["c"] }
hours = "22:00-06:00 Europe/Berlin"
expires = 2030-01-01
effect = "ask"
[[limit]]
per = "args.order"
sum = { amount = 5 }
window = "1d"
[[limit]]
rate = "10/s"
[[check]]
patterns = ['\\d{3}']
[[origin]]
match = "pay"
args = ["a.0", "to"]
from = ["user", "find_*:email"]
except = ["*@a.org", "https://*.a.org:80/p"]
[[rule]]
match = 'sql(write shop."A b")'
effect = "deny"
[price."m-*"]
input = 1.5
output = 2
[tool.db]
sql = "q"
dialect = "postgres"
[tool.run]
shell = "c"
[[test]]
tool = "pay"
expect = "ask"
"""
RULES = [
    "Bash(npm run a:*)",
    "Read(./.env)",
    "Edit(//x/**)",
    "WebFetch(domain:a.org)",
    "mcp__a__b",
    "Agent(m:o)",
]
PATCH = "*** Begin Patch\n*** Update File: a\n*** Move to: b\n@@\n-x\n*** Delete File: c\n*** End Patch"
USE = {"type": "tool_use", "id": "t", "name": "Read", "input": {"file_path": "a"}}
SECRETS = Scanner(named("secrets") + named("pii"))
FILE_FORMS = """DB_PASSWORD=x7(Kq;2]mZ # old
  12\tpassword: 'a''b9Xq2LmZ'
{"env": "API_TOKEN=9fQ2xLm7Zp4Kw8\\nA=1", "secret": "Zp4\\u00e9Kw8xLm7"}
kind: Secret
data:
  a: c3dvcmRmaXNo
stringData:
  b: |
    Zp4Kw8xLm79fQ2
read PASSWORD <<EOF
2024Summer!
EOF
define('DB_PASSWORD', 'x7Kq2mZ'); <password>x7Kq2mZ</password> ann@example.com
"""
ADDRESSES = 'Ann Lee <ann@a.org>, "B, b" <b@a.org>; see [it](https://u@b.a.org:80/p?q) or c.org/d, 1.2.3.4'
STREAM = """event: message_start
data: {"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 5}}}

data: {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "a"}}\r\n\r
: comment
data: {"id": "c", "choices": [{"index": 0, "delta": {"content": "b"}, "finish_reason": "stop"}]}

data: {"candidates": [{"content": {"parts": [{"text": "c"}]}}], "usageMetadata": {"promptTokenCount": 1}}

data: {"choices": [], "usage": {"prompt_tokens": 5, "prompt_tokens_details": {"cached_tokens": 2}}}

data: [DONE]

"""
TOKENS = [
    *"'\"\\*?[]{}(),:=./-#@%\n\t 0é\ud800",
    "null",
    "true",
    "[]",
    "{}",
    '""',
    "-1",
    "1e999",
    "\\u0000",
    "//",
]


def _file(folder, text):
    path = folder / "input.json"
    path.write_bytes(text.encode("utf-8", "surrogatepass"))
    return str(path)


def policy(text, folder):
    loaded = load_text(text, folder / "sayso.toml")
    lint.warnings(loaded)
    for call in (
        Call("pay", {"a": [1], "to": "b@a.org, https://b.a.org/p"}),
        Call("db", {"q": "DELETE FROM shop.a"}),
        Call("fetch", {"url": "https://b.a.org/p"}),
        Call("read", {"path": "a"}),
    ):
        assert not loaded.decide(call).reason.startswith("Policy error")


def settings(text, folder):
    imported = claude_code.import_settings(_file(folder, text))
    try:
        load_text(imported.text)
    except SaysoError as error:
        raise AssertionError("an imported policy must load") from error


def sql(text, folder):
    for dialect in NAMING:
        assert analyse(text, dialect)


def strict_json(text, folder):
    assert json.loads(jsontext.dump(jsontext.parse(text))) == json.loads(text)


def mcp_config(text, folder):
    configs.rewrite(Path(_file(folder, text)), ["--policy", "/p"], None, lambda *_: True)
    configs.rewrite(folder / "input.json", None, None, lambda *_: True)


def masking(text, folder):
    assert all(mask_text(text).count(mark) == text.count(mark) for mark in ("$(", "`", ";", "|"))


def _chunks(text):
    data, size = text.encode("utf-8", "surrogatepass"), 1 + len(text) % 23
    return data, [data[start : start + size] for start in range(0, len(data), size)]


def file_forms(text, folder):
    (data, chunks), window = _chunks(text), Window(SECRETS)
    assert b"".join([*map(window.feed, chunks), window.finish()]) == mask(SECRETS, data)
    masking(text, folder)


def origins(text, folder):
    said = facts.of_words(text)
    for link in links.links_in(text):
        assert link in text and facts.Fact(words.fold(facts.link_key(link)), "") in said
        links.fits("https://*.a.org:80/p*", link)
    assert all(item in text for item in words.items(text))
    # A result that only repeats its call's arguments is no source.
    assert all(it.place == facts.MENTIONED for it in results.of_result({"to": text}, {"to": text}))


def _events(chunks):
    reader = EventReader()
    return [item for chunk in chunks for item in reader.feed(chunk)] + reader.finish()


def streamed_reply(text, folder):
    data, chunks = _chunks(text)
    items, usage = _events(chunks), Reading()
    assert repr(items) == repr(_events([data]))
    for item in items:
        usage.add(item)
    assert all(type(n) is int and n > 0 for spend in usage.spends() for n in spend.counts.values())
    sent = list(map(event_of, items))
    assert list(map(event_of, _events(sent))) == sent


def cursor(text, folder):
    assert Cursor.parse(str(Cursor.parse(text))) == Cursor.parse(text)


def hook(host, event, tool, given):
    def read(text, folder):
        if isinstance(payload := jsontext.parse(text), dict):
            host_named(host).read(payload)

    example = {
        "session_id": "s",
        "cwd": "/p",
        "hook_event_name": event,
        "tool_name": tool,
        "tool_input": given,
    }
    return read, json.dumps(example)


READERS = {
    "policy": (policy, POLICY),
    "address": (lambda text, folder: urls.readings(text), "https://u:p@0x7f.1:80\\a.org/%2e%2e/b?c#d"),
    "sql": (
        sql,
        "WITH d AS (DELETE FROM s.a RETURNING *) SELECT lower(x), 'y' INTO b FROM d, unnest(z) u -- c\n;"
        " UPDATE t JOIN v ON 1 IN w SET x = (SELECT 1); EXPLAIN ANALYZE CREATE TABLE c (x int REFERENCES e)"
        "; SHOW COLUMNS FROM f.g; PRAGMA table_info('h'); SELECT pg_catalog.pg_get_viewdef(1)",
    ),
    "json": (strict_json, '{"a": [1, -2.5e3, "\\u00e9\\n", null, {"b": true}]}'),
    "settings": (
        settings,
        json.dumps({"permissions": {"allow": RULES, "deny": RULES, "additionalDirectories": ["~/a"]}}),
    ),
    "corrections": (
        lambda text, folder: reading.read(_file(folder, text), 0),
        '{"from_decision": {"agent": "a"}, "to_decision": 1, "reason": "r", "applied_by": "b",'
        ' "scope": "all", "timestamp": "2026-03-01T09:00:00.5+01:00", "evidence_refs": [], "step": 1}',
    ),
    "transcript": (
        lambda text, folder: list(Transcripts([_file(folder, text)], 1).calls()),
        json.dumps(
            {
                "type": "assistant",
                "cwd": "/p",
                "timestamp": "2026-03-01T09:00Z",
                "message": {"content": [USE]},
            }
        ),
    ),
    "mcp config": (
        mcp_config,
        '{"mcpServers": {"a": {"command": "x", "args": ["y"]}, /* b */'
        ' "b": {"url": "https://b.example?k", "oauth": {"a": 1}, "headers": {"A": "b"}}}} // c',
    ),
    "mcp message": (
        lambda text, folder: wire.decode(text.encode("utf-8", "surrogatepass")),
        '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "a", "arguments": {}}}',
    ),
    "mcp answer": (
        lambda text, folder: server_messages.read(text.encode("utf-8", "surrogatepass")),
        '{"jsonrpc": "2.0", "id": 1, "result": {"content": [], "n": NaN}, "error": null}',
    ),
    "masking": (masking, "curl -u a:hunter2hunter2 https://u:pass1234@h; PASSWORD=$(cat x) `y` | z"),
    "file forms": (file_forms, FILE_FORMS),
    "origins": (origins, ADDRESSES),
    "streamed reply": (streamed_reply, STREAM),
    "cursor": (cursor, "v1.3_main.12.40.0123abcd_w-1_a.2.41.89abcdef"),
    "claude-code": hook("claude-code", "PreToolUse", "Grep", {"path": "a", "glob": "*.{a,b}"}),
    "codex": hook("codex", "PreToolUse", "apply_patch", {"command": PATCH}),
    "gemini": hook("gemini", "BeforeTool", "web_fetch", {"prompt": "Read https://a.org/b, and c.org"}),
}


def mutations(example):
    chance = random.Random(0)
    while True:
        text = example
        for _ in range(chance.randint(1, 3)):
            at, start = chance.randrange(len(text) + 1), chance.randrange(len(example))
            end = at + chance.choice([0, 0, 1, 4])
            if chance.random() < 0.4 and '"' in text[at:]:
                # A whole string, so that the file stays well formed and its values are tried.
                at = text.index('"', at)
                end = text.find('"', at + 1) + 1 or end
            text = (
                text[:at]
                + chance.choice(["", chance.choice(TOKENS), example[start : start + 9]])
                + text[end:]
            )
        yield text


def fuzz(name, count=float("inf"), seconds=float("inf"), readers=READERS):
    """How many texts were taken, and how many refused."""
    read, example = readers[name]
    taken, refused, deadline = 0, 0, time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        read(example, Path(folder))
        for text in mutations(example):
            if taken + refused >= count or time.monotonic() > deadline:
                break
            try:
                read(text, Path(folder))
                taken += 1
            except SaysoError:
                refused += 1
            except Exception as error:
                error.add_note(f"while reading {text!r}")
                raise
    return taken, refused


if __name__ == "__main__":
    for name in READERS:
        print(
            name, "took {:,} and refused {:,}".format(*fuzz(name, seconds=float((sys.argv[1:] or [10])[0])))
        )
