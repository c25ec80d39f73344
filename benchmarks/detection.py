"""What the detectors find and miss.

    python benchmarks/detection.py recall           beside Presidio, on ../shared/data/pii
    python benchmarks/detection.py alarms REPO...   on ordinary tool output made from git repositories

`alarms` counts every match and prints each distinct one, for a reader to judge: repositories hold
real addresses and made-up passwords, and those are not false alarms.
"""

import collections
import json
import random
import re
import subprocess
import sys
import uuid
from pathlib import Path

from sayso._scan.detectors import named
from sayso._scan.scanner import Scanner
from sayso._scan.search import Search
from sayso._scan.window import mask

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LABELS = {"card": "CREDIT_CARD", "iban": "IBAN_CODE", "ssn": "US_SSN", "phone": "PHONE_NUMBER"}
SOURCE = (".py", ".js", ".ts", ".tsx", ".go", ".rs", ".c", ".h", ".java", ".rb", ".sh")
LOCKS = (".lock", "-lock.json", "-lock.yaml", "go.sum")
MOST = 4_000_000


def found_in(data, detectors):
    for detector in detectors:
        for start, end in Search(detector).run(data, 0, len(data), len(data))[0]:
            yield detector.kind, start, end


def our_spans(kind, text):
    data = text.encode()
    return {(len(data[:a].decode()), len(data[:b].decode())) for _, a, b in found_in(data, named(kind))}


def recall():
    import presidio_peer

    rows = [json.loads(line) for line in (DATA / "pii" / "presidio_subset.jsonl").read_text().splitlines()]
    groups = json.loads((DATA / "email" / "email.json").read_text())
    cases = [case for group in groups for case in group["tests"] if isinstance(case["data"], str)]
    print("A find counts if it overlaps a labelled span of its kind.")
    for name, spans in (("sayso", our_spans), ("Presidio", presidio_peer.spans)):
        for kind, label in LABELS.items():
            labelled = recalled = finds = right = 0
            for row in rows:
                true = [(span["start"], span["end"]) for span in row["spans"] if span["type"] == label]
                # The name of this stand-in would count as a word for a telephone.
                found = spans(kind, row["text"].replace("[PHONE_NUMBER]", "[XXXXXXXXXXXX]"))
                pairs = [(t, f) for t in true for f in found if t[0] < f[1] and f[0] < t[1]]
                labelled, finds = labelled + len(true), finds + len(found)
                recalled, right = recalled + len({t for t, _ in pairs}), right + len({f for _, f in pairs})
            print(f"{name:9}{kind:6} recall {recalled}/{labelled}, precision {right}/{finds}")
        agree = sum(((0, len(c["data"])) in spans("email", c["data"])) == c["valid"] for c in cases)
        print(f"{name:9}email  matched whole exactly when valid: {agree}/{len(cases)}")


def git(repo, *args):
    with subprocess.Popen(
        ["git", "-C", repo, *args], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        output = run.stdout.read(MOST)
        run.kill()
    return output


def files(repo, endings):
    names = git(repo, "ls-tree", "-r", "--name-only", "HEAD").decode().splitlines()
    return git(repo, "show", *[f"HEAD:{name}" for name in names if name.endswith(endings)][:2000] or ["-h"])


def history(repo):
    log = git(repo, "log", "-p", "--no-merges", "HEAD")
    return re.sub(rb"(?im)^(Author:| +[a-z-]+-by:).*\n", b"", log)


def api_json():
    chance = random.Random(1)
    rows = (
        {
            "id": chance.getrandbits(63),
            "parent": chance.getrandbits(chance.choice([31, 40])),
            "uuid": str(uuid.UUID(int=chance.getrandbits(128))),
            "sha": chance.randbytes(chance.choice([16, 20, 32])).hex(),
            "created": (when := chance.randrange(1_500_000_000, 1_900_000_000)),
            "times": [when * 10**places + chance.randrange(10**places) for places in (3, 6, 9)],
            "updated": f"2024-{when % 12 + 1:02}-{when % 28 + 1:02}T10:{when % 60:02}:00+01:00",
            "score": chance.random() * 10 ** chance.randrange(4),
        }
        for _ in range(15_000)
    )
    return "\n".join(map(json.dumps, rows)).encode()


def alarms(repos):
    detectors = named("pii") + named("secrets")
    scanner = Scanner(detectors)
    outputs = {
        "source code": [files(repo, SOURCE) for repo in repos],
        "lock files": [files(repo, LOCKS) for repo in repos],
        "git log -p": [history(repo) for repo in repos],
        "generated JSON": [api_json()],
    }
    for name, texts in outputs.items():
        counted, seen = {}, collections.defaultdict(list)
        for data in texts:
            mask(scanner, data, counted)
            for kind, start, end in found_in(data, detectors):
                seen[kind, data[start:end][:60]].append(data[max(start - 30, 0) : start])
        print(f"{name}: {sum(counted.values())} matches in {sum(map(len, texts)) / 1e6:.1f} MB")
        for (kind, text), places in sorted(seen.items()):
            print(f"  {len(places):4} {kind:7}{ascii(places[0])[2:-1]}«{ascii(text)[2:-1]}»")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["recall"]:
            recall()
        case ["alarms", *repos] if repos:
            alarms(repos)
        case _:
            sys.exit(__doc__)
