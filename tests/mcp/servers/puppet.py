"""A stdio server that does as each call's arguments say. `puppet.py FOLDER` notes all that it is sent.

Its tools are those in FOLDER/tools.json, one to a page. FOLDER/pages.json, if it is there, has the reply
to each cursor instead.
"""

import json
import os
import sys
from pathlib import Path

FOLDER = Path(sys.argv[1])
LATIN_1 = os.fdopen(1, "w", encoding="latin-1", closefd=False)


def say(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(request):
    method, params = request["method"], request.get("params", {})
    if method == "initialize":
        about = {"name": "puppet", "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": about}}
    if method == "tools/list" and (FOLDER / "pages.json").exists():
        return json.loads((FOLDER / "pages.json").read_text())[params.get("cursor", "first")]
    if method == "tools/list":
        tools, page = json.loads((FOLDER / "tools.json").read_text()), int(params.get("cursor", 0))
        more = {"nextCursor": str(page + 1)} if page + 1 < len(tools) else {}
        return {"result": {"tools": tools[page : page + 1], "cacheScope": "public", **more}}
    orders = params.get("arguments", params)
    for message in orders.get("first", []):
        say(message)
    if "raw" in orders:
        raw = orders["raw"].replace("ID", str(request["id"])) * orders.get("times", 1)
        print(raw, file=LATIN_1, flush=True)
    if "exit" in orders:
        os._exit(orders["exit"])
    return orders.get("reply", {"result": {"content": [{"type": "text", "text": "done"}]}})


(FOLDER / "pid").write_text(str(os.getpid()))
for line in sys.stdin:
    with (FOLDER / "heard").open("a") as heard:
        heard.write(line)
    message = json.loads(line)
    if "method" in message and "id" in message and (body := answer(message)):
        say({"id": message["id"], **body})
