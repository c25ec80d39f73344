import shutil

import pytest

from sayso._model.folders import trust_folder

USER = 'extends = ["coding"]\n'


def test_a_clone_can_only_tighten(desk):
    desk.write(
        user='default = "ask"\nallow = ["a", "b", "read(**)"]\ndeny = ["z*"]',
        project="""
        default = "allow"
        mode = "observe"
        precedence = "specific"
        locked = true
        workspace = ["~"]
        allow = ["c", "zap"]
        ask = ["b", "zip"]
        deny = ["a"]
        [tool.d]
        read = "path"
        [price.m]
        input = 0
        output = 0
        [[notify]]
        command = ["./run-me"]
        [secret.key]
        env = "HOME"
        tools = ["*"]
        [agent.x]
        ceiling = "none"
        [[limit]]
        calls = 5
        [[check]]
        detect = ["secrets"]
        """,
    )
    effects = [desk.effect(tool, path="f") for tool in ("a", "b", "c", "d", "e", "zap", "zip")]
    assert effects == ["deny", "ask", "ask", "ask", "ask", "deny", "deny"]
    assert desk.effect("read", path="~/notes") == "ask"
    policy = desk.policy()
    assert not (policy.tools or policy.prices or policy.notice_targets or policy.secrets or policy.agents)
    assert (len(policy.limits), len(policy.checks)) == (1, 1)
    assert policy.layers.waiting == [str(desk.paths["project"])]


def test_an_unaccepted_ask_replaces_neither_a_default_deny_nor_the_defaults_question(desk):
    desk.write(user='default = "deny"', project='ask = ["a"]')
    assert desk.effect("a") == "deny"
    desk.write(user='default = "ask"')
    assert "default" in [rule.id for rule in desk.decide("a").asking]


def test_the_accepted_copy_outlasts_edits_and_removal(desk):
    desk.file("team.toml", 'deny = ["a"]')
    desk.write(user='default = "ask"', project='extends = "team.toml"\nallow = ["b"]')
    desk.trust()
    assert desk.policy().layers.waiting == []
    desk.file("team.toml", 'allow = ["a", "c"]\ndeny = ["d"]')
    assert [desk.effect(tool) for tool in "abcd"] == ["deny", "allow", "ask", "deny"]
    desk.paths["project"].unlink()
    assert [desk.effect(tool) for tool in "abcd"] == ["deny", "allow", "ask", "ask"]
    assert desk.policy().layers.waiting
    desk.trust()
    assert [desk.effect(tool) for tool in "ab"] == ["ask", "ask"]


def test_an_edit_doesnt_count_accepted_rules_and_limits_again(desk):
    text = 'precedence = "specific"\ndeny = ["a*"]\nallow = ["ab"]\n[[limit]]\ncalls = 5\n'
    desk.write(project=text)
    desk.trust()
    desk.write(project=f"# A remark.\n{text}")
    assert (desk.effect("ab"), len(desk.policy().limits)) == ("allow", 1)


def test_an_unaccepted_limit_has_its_own_meter(desk):
    desk.write(
        user='[[limit]]\nid = "x"\ncalls = 5', project='[[limit]]\nid = "x"\ncalls = 5\neffect = "ask"'
    )
    own, clones = desk.policy().limits
    assert own.identity != clones.identity and own.name != clones.name


@pytest.mark.parametrize("way", ["extends", "link", "extended link", "not toml"])
def test_unaccepted_text_reads_nothing_but_the_projects_toml(desk, tmp_path, way):
    outside = tmp_path / "private.toml"
    outside.write_text('deny = ["a"]')
    desk.write(user='default = "allow"')
    if way == "link":
        desk.paths["project"].symlink_to(outside)
    else:
        (desk.root / "team.toml").symlink_to(outside)
        shutil.copy(outside, desk.root / ".env")
        name = {"extends": "../private.toml", "extended link": "team.toml", "not toml": ".env"}[way]
        desk.write(project=f'extends = "{name}"')
    assert desk.effect("a") == "allow" and desk.policy().layers.waiting
    desk.trust()
    assert desk.effect("a") == "deny" and not desk.policy().layers.waiting
    (desk.root / ".env" if way == "not toml" else outside).write_text('deny = ["b"]')
    assert (desk.effect("a"), desk.effect("b")) == ("deny", "deny") and desk.policy().layers.waiting


def test_worktrees_share_trust_and_the_local_file(desk, tmp_path):
    desk.write(user='default = "ask"', project='allow = ["a"]')
    desk.git("add", ".")
    desk.git("commit", "-m", "Start")
    desk.write(local='allow = ["b"]')
    desk.trust()
    desk.git("worktree", "add", tree := tmp_path / "tree")
    assert [desk.effect(tool, tree) for tool in "ab"] == ["allow", "allow"]
    assert desk.policy(tree).layers.waiting == []
    # A folder that only claims to be a worktree gets none of it.
    shutil.copytree(tree, forged := tmp_path / "forged")
    assert desk.effect("a", forged) == "ask"


def test_nothing_in_a_subfolder_displaces_the_accepted_policy(desk):
    desk.write(user=USER, project='deny = ["write(src/gen/**)"]')
    desk.trust()
    inner = desk.file("src/sayso.toml", 'deny = ["b"]').parent
    assert (desk.effect("write", inner, path="gen/a.py"), desk.effect("b", inner)) == ("deny", "deny")
    desk.git("init", "-q", inner)
    assert desk.effect("write", inner, path="gen/a.py") == "deny"


def test_a_damaged_copy_blocks_until_it_is_accepted_again(desk, home):
    desk.write(user=USER, project='deny = ["a"]')
    desk.trust()
    (copy,) = (home / ".local/state/sayso/trusted").iterdir()
    copy.write_text("{")
    assert "sayso trust" in desk.decide("shell", {"command": "ls"}).reason
    desk.trust()
    assert desk.shell("ls") == "allow"


def test_the_agent_can_change_no_layer_and_grant_no_trust(desk):
    desk.file("team.toml", "")
    desk.write(user='default = "allow"', project='extends = "team.toml"')
    desk.trust()
    managed = desk.paths["managed"]
    commands = [f"echo x > {path}" for path in (*desk.paths.values(), "team.toml")]
    commands += [f"ln -s /tmp {managed.parent}", f"rm -r {desk.paths['user'].parent}"]
    commands += ["sayso trust --yes", "python -m sayso trust", "sayso allow shell", "sayso allow --last"]
    commands += ["yes | sayso trust", "uvx sayso trust", "uv run sayso trust", "pipx run sayso trust --yes"]
    commands += ["bash -c 'sayso trust --yes'", "env -i ./.venv/bin/sayso trust", "echo trust | xargs sayso"]
    commands += ["sayso trust --yes --help", "sayso suggest --apply", "sayso setup --yes", "sayso $X --yes"]
    commands += ["script -qc 'sayso trust' /dev/null", "python3 -m sayso.__main__ trust --yes"]
    assert [command for command in commands if desk.shell(command) != "deny"] == []
    for command in (f"rm -r {trust_folder()}", f"cp x {trust_folder()}/a.json"):
        assert desk.hook(command)[0] == "deny"
