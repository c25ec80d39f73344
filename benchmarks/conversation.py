"""Do the store and a call's cost grow only with what is new in a conversation?

    python benchmarks/conversation.py [TURNS ...]

An agent sends its whole conversation to the tool `model` at each turn, under a token budget. A turn adds
about 1.1 KB. The store's files are measured at the end, against the conversation as JSON. Then further turns
are timed against `json.dumps` of their messages, without and with a check on the input.
Exits 1 if the store is above 8 times the conversation, or a call above 5 times `json.dumps`.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

from measure import Result, in_turns

from sayso import Guard

POLICY = """
allow = ["model"]

[[limit]]
match = "model"
per = "tenant"
tokens = 1_000_000_000_000
"""
CHECK = """
[[check]]
on = "input"
detect = ["secrets", "pii"]
action = "mask"
"""
WORDS = "the order was sent to our depot on Monday and should reach you within three working days".split()  # noqa: SIM905
MOST_SIZE, MOST_TIME, ROUNDS = 8, 5, 30


class Agent:
    def __init__(self, folder, policy, messages):
        (folder / "sayso.toml").write_text(policy)
        self.guard = Guard(folder / "sayso.toml", folder / "store" / "store.db")
        self.messages = messages
        self.random = random.Random(len(messages))
        self.model = self.guard.tool(self.provider, name="model")

    def text(self):
        return " ".join(self.random.choices(WORDS, k=100))

    def provider(self, model, messages, max_tokens):
        usage = {"input_tokens": 130 * len(messages), "output_tokens": 130}
        return {"role": "assistant", "content": self.text(), "usage": usage}

    def turn(self):
        self.messages.append({"role": "user", "content": self.text()})
        with self.guard.run(session="chat", user="ann", tenant="acme"):
            reply = self.model("claude-sonnet-4-5", self.messages, 1000)
        self.messages.append({"role": "assistant", "content": reply["content"]})

    def late_call(self, work):
        self.turn()
        rivals = {"sayso": self.turn, "json.dumps": lambda: json.dumps(self.messages)}
        seconds = in_turns(rivals, ROUNDS)
        self.guard.close()
        return Result(work, seconds, target=MOST_TIME)


def measure(turns, folder):
    """Print the figures for one length of conversation, and return whether they meet the targets."""
    agent = Agent(folder, POLICY, [])
    for _ in range(turns):
        agent.turn()
    agent.guard.close()
    stored = sum(path.stat().st_size for path in (folder / "store").rglob("*") if path.is_file())
    said = len(json.dumps(agent.messages))
    print(f"{turns:,} turns, {said / 1e6:.2f} MB: the store is {stored / said:.1f} times that")
    results = [
        agent.late_call("A late call"),
        Agent(folder, POLICY + CHECK, agent.messages).late_call("A late call, with an input check"),
    ]
    print(*results, sep="\n", flush=True)
    return stored <= MOST_SIZE * said and not any(result.missed for result in results)


if __name__ == "__main__":
    met = []
    for turns in map(int, sys.argv[1:] or (400, 4000)):
        with tempfile.TemporaryDirectory() as folder:
            met.append(measure(turns, Path(folder)))
    sys.exit(not all(met))
