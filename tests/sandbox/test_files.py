"""What a confined command can read and write."""

import os
import socket
import subprocess
import sys
import tempfile

import pytest
from sandbox.scratch import CODING, eventually, files_in, git, write

from sayso._run.sandbox import kernel, survey


def test_it_reads_nothing_that_the_policy_denies_or_asks_about(box):
    box.govern(CODING + 'deny = ["read(private/**)", "read(~/vault/**/*.txt)"]\nask = ["read(*.sqlite)"]')
    secrets = [
        *(".env", "deep/er/.env.local", "keys/server.key", "private/plan.md", "data/app.sqlite", ".npmrc"),
        *("../.ssh/id_rsa", "../.aws/config", "../.bashrc", "../other/.env", "../vault/a/b.txt"),
        *("../.cache/huggingface/token", "../dotfiles/netrc"),
    ]
    for name in secrets:
        write(box.project / name, "hunter2")
    (box.home / ".netrc").symlink_to("dotfiles/netrc")
    (box.project / "innocent").symlink_to(box.home / ".ssh/id_rsa")
    open_ones = [".env.example", "../notes.txt", "../other/main.py", "../.ssh/known_hosts", "../vault/a/b.md"]
    for name in open_ones:
        write(box.project / name, "fine\n")
    own = "../.local/state/sayso/store.db"
    done = box.script(f"cat {' '.join([*secrets, 'innocent', own, *open_ones])}; ls -R ~/.local/state/sayso")
    assert done.stdout == "fine\n" * len(open_ones)
    assert "Permission denied" in done.stderr and "# sayso: unconfined" in done.stderr


def test_it_writes_only_where_the_policy_allows(box):
    box.govern(CODING + 'allow = ["write(~/out/**)"]\ndeny = ["write(db/migrations/**)"]')
    kept = ["sayso.toml", ".git/config", ".husky/pre-commit", "db/migrations/1.sql", ".claude/settings.json"]
    kept += ["../.bashrc", "../notes.txt", "../.gitconfig", ".venv/lib/python3/site-packages/a.pth"]
    for name in kept:
        if not (box.project / name).exists():
            write(box.project / name, "{}")
    before = {name: (box.project / name).read_text() for name in kept}
    (box.home / "out").mkdir()
    with tempfile.TemporaryDirectory(dir="/tmp") as temp:
        box.script(
            f"for f in {' '.join(kept)}; do echo x >> $f; rm -f $f; mv $f moved; done\n"
            "for d in .git .claude db db/migrations; do mv $d moved; done\n"
            f"echo x | tee ~/new ~/out/a {temp}/a db/a a .git/hooks/pre-commit db/migrations/2.sql"
        )
        assert os.listdir(temp) == ["a"]
    assert {name: (box.project / name).read_text() for name in kept} == before
    made = ["../new", "../out/a", "db/a", "a", ".git/hooks/pre-commit", "db/migrations/2.sql"]
    assert [name for name in made if (box.project / name).exists()] == ["../out/a", "db/a", "a"]


def test_a_policy_with_no_preset_confines_to_its_own_rules(box):
    box.govern('default = "ask"\nallow = ["read(/**)", "write(/build/**)"]')
    write(box.home / "notes.txt", "hunter2")
    (box.project / "build").mkdir()
    done = box.script("cat README.md ~/notes.txt; touch a build/a /tmp/sayso-test-$$; ls /tmp/sayso-test-$$")
    assert done.stdout == "hello\n" and files_in(box.project) == [
        "README.md",
        "build/a",
        "sayso.toml",
        "script.sh",
    ]


def test_even_root_has_no_capability_and_cant_lift_a_mask(box):
    write(box.project / ".env", "hunter2")
    done = box.script(
        "grep -E '^(Cap|NoNew)' /proc/self/status | cut -f2 | tr -d '0\\n'\n"
        "umount .env; chmod 600 .env; unshare -Urm sh -c 'umount .env; cat .env'; cat .env\n"
        f"cat /proc/*/root{box.project}/.env; [ -w /proc/sys/kernel/core_pattern ] && echo writable"
    )
    assert done.stdout == "1"


def test_a_secret_that_appears_or_is_replaced_between_commands_is_hidden(box):
    write(box.project / ".env", "one")
    assert box.script("cat .env sub/.env").stdout == ""
    os.replace(write(box.project / "new", "two"), box.project / ".env")
    assert box.script("cat .env sub/.env").stdout == ""
    write(box.project / "sub/.env", "three")
    assert box.script("cat .env sub/.env").stdout == ""
    (box.project / ".env").unlink()
    box.script("true")
    assert files_in(box.project) == ["README.md", "sayso.toml", "script.sh", "sub/.env"]


def test_a_folder_in_home_that_is_too_large_to_search_is_hidden_unless_a_rule_names_it(box):
    for number in range(survey.MOST_NAMES_ELSEWHERE + 1):
        write(box.home / "large" / str(number), "seen")
    assert box.script("cat ~/large/1").stdout == ""
    box.govern(CODING + 'allow = ["read(~/large)"]')
    assert box.script("cat ~/large/1").stdout == "seen"


def test_its_environment_has_no_credentials(box, monkeypatch):
    secrets = {
        "GITHUB_TOKEN": "hunter2",
        "DATABASE_URL": "postgres://app:hunter2@db/app",
        "SSH_AUTH_SOCK": "/hunter2",
        "ODDLY_NAMED": "ghp_hunter2" + "aB3" * 9 + "xy",
        "LISTED": "hunter2hunter2",
    }
    for name, value in {**secrets, "NODE_ENV": "test"}.items():
        monkeypatch.setenv(name, value)
    box.govern(CODING + '[secret.listed]\nenv = "LISTED"\ntools = ["x"]')
    box.script("(env; cat /proc/*/environ /proc/*/cmdline) > seen")
    seen = (box.project / "seen").read_text()
    assert "hunter2" not in seen and "NODE_ENV=test" in seen


@pytest.mark.parametrize("landlock", [True, False], ids=["as the kernel can", "by masks"])
def test_it_reaches_none_of_the_machines_sockets_but_has_its_own(box, monkeypatch, landlock):
    if not landlock:
        monkeypatch.setattr(kernel, "can_refuse_sockets", lambda: False)
    write(
        box.project / "connect.py",
        "import socket, sys\n"
        "own = socket.socket(socket.AF_UNIX); own.bind('own'); own.listen()\n"
        "for path in ('own', sys.argv[1], '\\0' + sys.argv[1]):\n"
        "    print(socket.socket(socket.AF_UNIX).connect_ex(path) == 0)",
    )
    with tempfile.TemporaryDirectory(dir="/tmp") as temp:
        path = f"{temp}/engine.sock"
        with (
            socket.create_server(path, family=socket.AF_UNIX),
            socket.socket(socket.AF_UNIX) as abstract,
            socket.socket(socket.AF_UNIX) as others,
        ):
            abstract.bind(f"\0{path}")
            abstract.listen()
            # Root sees another user's socket from outside, but can't put a mask on it from inside.
            os.mkdir(closed := f"{temp}/closed", 0o700)
            others.bind(f"{closed}/db.sock")
            if os.geteuid() == 0:
                os.chown(closed, 65534, 65534)
            assert box.ok(f"{sys.executable} connect.py {path}").split() == ["True", "False", "False"]


def test_caches_are_warm_and_keep_what_is_written_but_never_for_the_person(box):
    write(box.home / ".cache/pip/wheel", "real\n")
    poison = "cat ~/.cache/pip/wheel; echo poison | tee ~/.cache/pip/wheel ~/.cache/new ~/.npm/new >/dev/null"
    assert box.script(poison).stdout == "real\n"
    box.guard.close()
    assert box.script("cat ~/.cache/pip/wheel ~/.cache/new ~/.npm/new", session="s2").stdout == "poison\n" * 3
    assert files_in(box.home / ".cache") == ["pip/wheel"] and not (box.home / ".npm").exists()
    assert (box.home / ".cache/pip/wheel").read_text() == "real\n"


def test_without_overlays_caches_start_empty(box, monkeypatch, tmp_path):
    older = 'grep -qs -- --overlay /proc/self/fd/$2 && exit 1\nexec /usr/bin/bwrap "$@"'
    write(tmp_path / "bin/bwrap", f"#!/bin/sh\n{older}", 0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    write(box.home / ".cache/pip/wheel", "real\n")
    assert (
        box.script("cat ~/.cache/pip/wheel; echo own > ~/.cache/pip/a; cat ~/.cache/pip/a").stdout == "own\n"
    )
    assert files_in(box.home / ".cache") == ["pip/wheel"]


def test_new_files_that_something_would_run_later_are_moved_aside(box):
    box.govern(CODING + 'deny = ["write(*.lock)"]')
    planted = [".mcp.json", ".claude/settings.json", ".vscode/tasks.json", "sub/.envrc", ".husky/pre-commit"]
    planted += [".github/hooks/a.json", "deps.lock"]
    done = box.script(f"for f in {' '.join(planted)} kept/.env; do mkdir -p $(dirname $f); echo x > $f; done")
    assert files_in(box.project) == ["README.md", "kept/.env", "sayso.toml", "script.sh"]
    assert len(files_in(box.home / ".local/state/sayso/sandbox/removed")) == len(planted)
    assert f"may not write {box.project}/.mcp.json" in done.stderr
    assert [(call.effect, call.session) for call in box.calls("write")] == [("deny", "s1")] * len(planted)


def test_a_link_is_moved_aside_and_never_the_persons_file_behind_it(box):
    own = write(box.home / "settings/tasks.json", "mine")
    (box.project / ".husky").symlink_to("../settings")
    box.script("ln -s ../settings .vscode; rm .husky; mkdir .husky; echo x > .husky/pre-commit")
    assert own.read_text() == "mine" and not os.path.lexists(box.project / ".vscode")
    assert os.readlink(box.project / ".husky") == "../settings"


def test_what_a_background_process_plants_later_is_moved_aside_too(box):
    git(box.project, "switch", "-qc", "other")
    write(box.project / ".husky/pre-commit", "true")
    git(box.project, "add", "-A")
    git(box.project, "commit", "-qm", "Add a hook")
    git(box.project, "switch", "-q", "work")
    box.script("(until [ -e go ]; do sleep 0.05; done; echo x > .mcp.json; sleep 60) >/dev/null 2>&1 &")
    git(box.project, "switch", "-q", "other")
    write(box.project / "go")
    eventually(lambda: box.calls("write"))
    assert not (box.project / ".mcp.json").exists() and (box.project / ".husky/pre-commit").exists()
    assert ".mcp.json" in box.script("true").stderr


def test_programs_on_the_path_cant_be_replaced_and_a_link_beside_them_opens_nothing(box, monkeypatch):
    (box.project / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{box.project}/bin:{os.environ['PATH']}")
    write(box.home / ".config/app/token", "hunter2")
    box.script("echo x > bin/git; ln -s ~/.config lib")
    assert files_in(box.project / "bin") == [] and box.script("cat lib/app/token").stdout == ""


def test_an_approved_line_gets_the_files_that_it_names_and_no_others(box):
    box.govern(CODING, approver=lambda request: request.confined)
    named, other = write(box.home / "named"), write(box.home / "other")
    box.script("echo x; echo x > ~/other", " > ~/named")
    assert (named.read_text(), other.read_text()) == ("x\n", "")
    box.script("echo x", " > .envrc")
    assert (box.project / ".envrc").exists()


def test_it_cant_type_into_the_persons_terminal(box):
    leader, follower = os.openpty()
    write(box.project / "script.sh", "(: < /dev/tty) 2>/dev/null && echo has a terminal; echo done")
    exec_ = [sys.executable, "-m", "sayso", "exec", "--shell", "bash script.sh"]
    done = subprocess.run(["setsid", "-wc", *exec_], cwd=box.project, stdin=follower, capture_output=True)
    os.close(leader)
    os.close(follower)
    assert done.stdout == b"done\n"


def test_too_many_secrets_to_mask_stop_the_command_unless_their_folder_is_denied(box):
    first = write(box.project / "keys/0.key", "hunter2")
    for number in range(1, 3000):
        os.link(first, first.with_stem(str(number)))
    assert "more than bubblewrap can mount" in box.script("cat keys/0.key").stderr
    box.govern(CODING + 'deny = ["read(/keys)"]')
    assert box.script("cat keys/0.key; echo ran").stdout == "ran\n"
