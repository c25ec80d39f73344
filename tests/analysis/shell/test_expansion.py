"""The analyser against the real programs, on generated input that can only print."""

import random
import shutil
import subprocess

from sayso._analysis.shell import catalog
from sayso._analysis.shell.analyser import analyse

PROGRAMS = catalog.load()
SETUP = "a='x y'; e=; g='s*'; p=src/app.py; "
PIECES = [
    *["a", "src", "/", ".", "*", "?", "[a-n]", "[!s]", "{", "}", ",", "{a,b}", "{1..3}", "{,src/}", "~", "="],
    *["''", '" "', "'*'", "\\{", '"~"', "$a", '"$a"', "${e}", '"$e"', "${g}", '"$g"', "$HOME"],
    *["${p%.py}", '"${p##*/}"', "${a:-z}", "'$a'", "\\ ", "$'\\t'"],
]


def last_part(command, project, home):
    folder = str(project)
    return analyse(command, cwd=folder, home=str(home), workspace=(folder,), programs=PROGRAMS)[-1]


def test_words_expand_as_in_bash_or_are_unknown(project, home, missing):
    bash = shutil.which("bash") or missing("bash")
    generator = random.Random(1)
    words = ["".join(generator.choices(PIECES, k=generator.randint(1, 4))) for _ in range(1500)]
    words = [word for word in words if "/" not in word[:4] and ".." not in word.replace("{1..3}", "")]
    script = SETUP + "\n".join(f"printf '%s\\0' start {word}; echo" for word in words)
    environment = {"HOME": str(home), "LC_ALL": "C"}
    ran = subprocess.run([bash], input=script, cwd=project, env=environment, capture_output=True, text=True)
    known = 0
    for word, line in zip(words, ran.stdout.splitlines(), strict=True):
        part = last_part(f"{SETUP}echo {word}", project, home)
        assert part.name in ("echo", "unparsed"), (word, part.unknown)
        ours = (None,) if part.unknown else part.spellings[0][1:]
        if None not in ours:
            known += 1
            theirs = line.split("\0")[1:-1]
            # `**` is read as any depth, which can only add matches.
            assert "**" in word or "${g}*" in word or list(ours) == theirs, word
    assert known > 0.8 * len(words)


def test_a_sed_script_that_is_taken_to_only_read_passes_seds_own_sandbox(project, home, missing):
    def sandbox(script):
        command = [shutil.which("sed"), "--sandbox", "-n", "-e", script, "/dev/null"]
        return subprocess.run(command, cwd=project, env={"LC_ALL": "C"}, capture_output=True, text=True)

    if "sandbox mode" not in sandbox("w x").stderr:
        missing("GNU sed")
    pieces = [*"s///[]]\\;\n{}#^ ,!yabpi:", "s/a/", "s/[", "w x", "e", "r x", "[:a:]", "s,a,"]
    generator = random.Random(1)
    tried = 0
    while tried < 300:
        script = "".join(generator.choices(pieces, k=generator.randint(2, 8)))
        part = last_part(f"sed -n -e '{script}'", project, home)
        if set("wer") & set(script) and not part.unknown and not part.accesses:
            tried += 1
            assert "sandbox mode" not in sandbox(script).stderr, script
