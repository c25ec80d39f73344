"""Knowing less never allows more: not past a bound, not at run time, and not after a failed lookup."""

import errno
import os
import random

import pytest

from sayso._analysis.shell import globs, guesses, values

POLICIES = {
    "coding": 'extends = ["coding"]',
    "allowing": 'default = "allow"\ndeny = ["read(*.key)", "read(.env)", "write(*.key)"]',
}
#: Ways to use the files that {files} names, directly and through another command.
USES = [
    "cat {files}",
    "grep -h . {files}",
    "rg x {files}",
    "wc -c {files}",
    "sha256sum {files}",
    "git add {files}",
    "git grep x -- {files}",
    "sed -n p {files}",
    "cp {files} /tmp",
    "tar cf /tmp/a.tar {files}",
    "timeout 5 grep x {files}",
    "mystery {files}",
    "ruff check {files}",
    'for f in {files}; do grep x "$f"; done',
    'for f in {files}; do wc -c "$f"; done',
    'for f in {files}; do mystery "$f"; done',
    "echo {files} | xargs grep x",
    "ls {files} | xargs wc -c",
    'all=({files}); grep x "${{all[@]}}"',
    "grep x $(ls {files})",
]
GLOBS = ["data/*", "data/*/*", "data/**/*.key", "*/*.key", "*/*/*.k?y", "{data,src}/*", "./d*/*"]
WHOLE_FOLDERS = ["cp -r data /tmp/copy", "cp -r data/ src", "diff -r data src", "zip -r /tmp/a.zip data"]
COMMANDS = [use.format(files=glob) for use in USES for glob in GLOBS] + WHOLE_FOLDERS * 5


def fill(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        os.close(os.open(f"{folder}/{number}.txt", os.O_CREAT))


def stopped(decide, commands):
    found = [command for command in commands if decide(command).effect != "allow"]
    assert len(found) > len(commands) / 3
    return found


def allowed(decide, commands):
    return [command for command in commands if decide(command).effect == "allow"]


@pytest.fixture
def data(project):
    (project / "certs/server.key").unlink()
    (project / "data/sub").mkdir(parents=True)
    (project / "data/z.key").touch()
    (project / "data/sub/z.key").touch()
    return project / "data"


@pytest.mark.parametrize("rules", POLICIES)
@pytest.mark.parametrize("seed", range(4))
def test_making_a_folder_larger_never_allows_more(policy, project, data, monkeypatch, rules, seed):
    # Low bounds put each of them within reach of a few dozen files.
    generator = random.Random(seed)
    monkeypatch.setattr(globs, "MAX_FOLDER_ENTRIES", generator.randint(20, 40))
    monkeypatch.setattr(globs, "MAX_ENTRIES", generator.randint(40, 90))
    monkeypatch.setattr(guesses, "MAX_CONTENTS", generator.randint(5, 30))
    monkeypatch.setattr(values, "_MAX_HINTS", generator.randint(4, 12))
    decide = policy(POLICIES[rules])
    commands = stopped(decide, generator.sample(COMMANDS, 60))
    for folder in generator.sample([data, data / "sub", data / "more", project / "beside", project], 4):
        fill(folder, generator.randint(10, 60))
        assert allowed(decide, commands) == []


def test_a_deny_holds_at_the_real_bounds(coding, project, data):
    (project / "src/.env.local").touch()
    fill(project / "tests", globs.MAX_FOLDER_ENTRIES + 1)
    fill(data, 1100)
    for command in ("grep KEY */.env*", "grep -h . data/*", 'for f in data/*; do wc -c "$f"; done'):
        assert coding(command).effect == "deny", command
    assert coding("cp -r data /tmp/copy").effect == "ask"
    assert coding("grep x tests/*.py").effect == "ask"
    assert allowed(coding, harmless := ["grep x data/*.txt", "ls tests/*.py"]) == harmless


@pytest.mark.parametrize("rules", POLICIES)
def test_hiding_a_file_s_name_never_allows_printing_it(policy, rules):
    hidings = ["$(cat list)", '"$FILE"', "${FILE:-NAME}", "$(echo NAME | rev | rev)", "$(basename NAME)"]
    hidings += ["NAME{,}{,}{,}{,}{,}{,}{,}{,}{,}{,}{,}", '"$(printf %s NAME)"', "`echo NAME`", "NAME$END"]
    readers = ["cat {}", "grep . {}", "rg . {}", "ag . {}", "git grep . -- {}", "head {}", "sed p {}"]
    readers += ["echo {} | xargs grep .", 'for f in {}; do grep . "$f"; done', "find {} | xargs grep ."]
    decide, generator = policy(POLICIES[rules]), random.Random(1)
    for _ in range(300):
        word, reader = generator.choice([".env", "certs/server.key"]), generator.choice(readers)
        for _ in range(generator.randint(1, 2)):
            word = generator.choice(hidings).replace("NAME", word)
        assert decide(reader.format(word)).effect != "allow", reader.format(word)


@pytest.mark.parametrize("rules", POLICIES)
@pytest.mark.parametrize("lookup", ["scandir", "lstat", "stat", "readlink"])
@pytest.mark.parametrize("number", [errno.EACCES, errno.EIO])
def test_a_failed_lookup_never_allows_more(policy, project, data, monkeypatch, rules, lookup, number):
    os.symlink("../.env", data / "link")
    decide = policy(POLICIES[rules])
    commands = random.Random(number).sample(COMMANDS, 40)
    commands = stopped(decide, [*commands, "cat data/link", "grep x d*/link", "mystery data/link"])
    real = getattr(os, lookup)

    def failing(path, *args, **options):
        if str(data) in os.path.normpath(path):
            raise OSError(number, os.strerror(number), path)
        return real(path, *args, **options)

    with monkeypatch.context() as patched:
        patched.setattr(os, lookup, failing)
        assert allowed(decide, commands) == []


def test_a_link_that_loops_hides_nothing_beside_it(coding, data):
    for number in range(40):
        os.symlink(f"loop{number}", data / f"loop{number}")
    assert coding("grep x data/*/*.key").effect == "deny"


def test_the_longest_chain_of_links_is_followed_to_its_end(coding, project):
    for number in range(40):
        os.symlink(f"hop{number - 1}" if number else ".env", project / f"hop{number}")
    assert coding("cat hop39").effect == "deny"


def test_a_worktree_that_cannot_be_looked_up_keeps_its_rules(policy, monkeypatch):
    def failing(path):
        raise OSError(errno.EIO, "Input/output error", path)

    decide = policy('default = "allow"\ndeny = ["read(/main.py)"]')
    with monkeypatch.context() as patched:
        patched.setattr(os, "listdir", failing)
        assert decide("cat ../app-old/main.py").effect == "ask"


@pytest.mark.parametrize(
    ("rule", "command"),
    [
        ("shell(kubectl delete *)", "kubectl " + "--v=1 " * 20 + "delete pod"),
        ("shell(kubectl delete *)", "kubectl " + "-n a " * 20 + "delete pod"),
        ("read(.env)", "xargs wc <<< '" + " ".join(map(str, range(300))) + " .env'"),
        ("write(*.py)", "patch -d src -p1 -i ../large.patch"),
    ],
    ids=range(4),
)
def test_padding_does_not_get_past_a_rule(policy, project, rule, command):
    (project / "large.patch").write_text("--- a/app.py\n+++ b/app.py\n" + "+\n" * 2**19)
    assert policy(f'default = "allow"\ndeny = ["{rule}"]')(command).effect != "allow"


def test_padding_does_not_hide_a_hazard(coding):
    assert coding("cmd /c del " + "a " * 100 + "/s C:").effect == "deny"


@pytest.mark.parametrize(
    "glob",
    ["{a,b}" * 5 + ".{py,key}", "*.{" + ",".join(map(str, range(2000))) + ",key}", ["*.key"], 1],
    ids=range(4),
)
def test_no_filter_of_a_search_is_too_odd_to_count(coding, glob):
    assert coding(tool="read", path=".", search=True, glob=glob).effect != "allow"


def test_a_deletion_in_an_unknown_shape_asks(coding):
    assert coding(tool="write", path="notes.txt", delete="true").effect == "ask"
