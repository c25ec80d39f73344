"""Writes a store that uses every control, for later versions to open: write_store.py FOLDER.

Run it when a format is released, with a FOLDER that doesn't exist yet and whose path may be published.
Commit the two files that it leaves beside this one, store-FORMAT.db.gz and checkpoint-FORMAT.txt.
"""

import contextlib
import dataclasses
import decimal
import gzip
import os
import sys
from pathlib import Path

from sayso import ApprovalRequired, Guard, Refused
from sayso._store.schema import FORMAT

NOW = 1_800_000_000.0
KEY = "the key of the fixture, which guards nothing"
POLICY = """
allow = ["refund", "report", "crash"]
ask = ["publish"]
[[rule]]
match = "send"
after = "report"
effect = "deny"
[[limit]]
match = "refund"
per = "tenant"
sum = { amount = 100 }
window = "1d"
[[limit]]
match = "report"
per = "global"
rate = "1/h"
"""
#: What format 2 added is used under a policy and in a tenant of its own.
POLICY_2 = """
default = "allow"
tool.private.record = "metadata"
[[origin]]
match = "mail"
args = ["to"]
from = ["user"]
"""
CONVERSATION = [{"role": "user", "content": f"Message {number}. " * 20} for number in range(40)]


@dataclasses.dataclass
class Receipt:
    amount: decimal.Decimal
    card: str


def open_guard(folder):
    """A guard whose clock stands still, its tools, and the list of those that ran."""
    (folder / "sayso.toml").write_text(POLICY)
    guard, ran = Guard(folder / "sayso.toml", folder / "store.db", approver="queue"), []
    guard.store._database.clock = lambda: NOW

    def refund(amount: int) -> Receipt:
        ran.append("refund")
        return Receipt(decimal.Decimal(amount), "4111 1111 1111 1111")

    def crash():
        raise KeyboardInterrupt

    tools = {
        "refund": refund,
        "crash": crash,
        "report": lambda: "line\n" * 9000,
        "publish": lambda page: page,
    }
    return guard, {name: guard.tool(tool, name=name) for name, tool in tools.items()}, ran


def open_guard_2(folder):
    (folder / "format-2.toml").write_text(POLICY_2)
    guard = Guard(folder / "format-2.toml", folder / "store.db", approver="queue")
    guard.store._database.clock = lambda: NOW
    return guard


def write_format_2(folder):
    with open_guard_2(folder) as guard:
        for user in ("kept", "erased"):
            with guard.run(tenant="format-2", user=user, session=user, prompt="Write to ann@example.com"):
                guard.tool(lambda messages: "Done", name="model")(CONVERSATION)
                guard.tool(lambda text: text, name="private")("Not recorded")
        guard.store.erase_subject(user="erased", by="operator")


def write(folder, target):
    folder.mkdir(parents=True)
    guard, tools, _ = open_guard(folder)
    store = guard.store
    store._database.clock = lambda: NOW - 10**8
    with contextlib.suppress(Refused):
        guard.tool(lambda: None, name="old")()
    store._database.clock = lambda: NOW
    store.prune("2026-01-01T00:00Z", by="operator")
    with guard.run("run-1", tenant="acme", replay=True), contextlib.suppress(KeyboardInterrupt):
        tools["refund"](80)
        tools["crash"]()
    with guard.session("session-1", task="Write the report", cwd="/srv/app") as session:
        session.add_message("user", "Hello")
        tools["report"]()
        session.finish("Done")
    for page, answer in (("approved", {}), ("standing", {"always": "forever"}), ("pending", None)):
        try:
            tools["publish"](page)
        except ApprovalRequired as held:
            if answer is not None:
                store.approve(held.id, by="operator", **answer)
    store.halt("Under review", agent="halted", by="operator")
    fields = {"from_decision": "allow", "to_decision": "deny", "reason": "Too bold", "applied_by": "operator"}
    store.correct(**fields, scope="this_persona", actor_id="corrected")
    store.add_token("viewer-1", kind="viewer", user="operator", by="operator")
    store.set_secret("api", "a value in the vault", by="operator")
    write_format_2(folder)
    checkpoint = store.checkpoint()
    guard.close()
    (target / f"store-{FORMAT}.db.gz").write_bytes(gzip.compress((folder / "store.db").read_bytes(), mtime=0))
    (target / f"checkpoint-{FORMAT}.txt").write_text(checkpoint + "\n")


if __name__ == "__main__":
    os.environ["SAYSO_KEY"] = KEY
    write(Path(sys.argv[1]), Path(__file__).parent)
