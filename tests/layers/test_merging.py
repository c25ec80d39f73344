import pytest

from sayso import PolicyError, Store
from sayso._policy import lint

CODING = 'extends = ["coding"]\n'


def test_four_layers_decide_together_and_each_is_named(desk):
    desk.write(
        managed='deny = ["a"]',
        user='default = "ask"\nallow = ["a", "b", "c"]',
        project='ask = ["c"]\nallow = ["d"]',
        local='allow = ["e"]\ndeny = ["d"]',
    )
    desk.trust()
    policy = desk.policy()
    decided = {tool: desk.decide(tool) for tool in "abcdef"}
    assert {tool: (it.effect, policy.layer_of(it)) for tool, it in decided.items()} == {
        "a": ("deny", "managed"),
        "b": ("allow", "user"),
        "c": ("ask", "project"),
        "d": ("deny", "local"),
        "e": ("allow", "local"),
        "f": ("ask", "user"),
    }
    assert "project layer, sayso.toml:1" in decided["c"].reason


def test_the_lowest_default_that_is_set_counts(desk):
    assert desk.effect("x") == "ask"
    desk.write(managed="")
    assert desk.effect("x") == "deny"
    desk.write(user='default = "allow"', project='deny = ["y"]')
    desk.trust()
    assert desk.effect("x") == "allow"
    desk.write(local='default = "ask"')
    desk.trust()
    assert desk.effect("x") == "ask"


def test_each_layer_keeps_its_own_precedence(desk):
    desk.write(
        user='precedence = "specific"\ndeny = ["a*"]\nallow = ["ab", "cd"]\nask = ["e*"]',
        project='deny = ["c*"]\nallow = ["ac", "ef"]',
    )
    desk.trust()
    assert [desk.effect(tool) for tool in ("ab", "ac", "cd", "ef")] == ["allow", "deny", "deny", "ask"]
    desk.write(project='precedence = "specific"\ndeny = ["c*"]\nallow = ["ac", "ef"]')
    desk.trust()
    assert [desk.effect(tool) for tool in ("ac", "cd", "ef")] == ["deny", "deny", "allow"]


def test_a_higher_layer_observes_only_its_own_rules(desk):
    desk.write(managed='mode = "observe"\ndeny = ["a"]', user='default = "allow"\ndeny = ["b"]')
    assert (desk.effect("a"), desk.effect("b")) == ("allow", "deny")
    desk.write(project='mode = "observe"', local='allow = ["c"]')
    desk.trust()
    assert desk.decide("b").observed.effect == "deny"


def test_layers_may_use_the_same_id_without_losing_approvers(desk):
    rule = '[[rule]]\nid = "x"\nmatch = "{}"\neffect = "ask"\napprovers = ["{}"]'
    desk.write(user=rule.format("de*", "ann"), project=rule.format("deploy", "bob"))
    desk.trust()
    assert {rule.approvers for rule in desk.decide("deploy").asking} == {("ann",), ("bob",)}


def test_a_users_commands_and_secrets_start_in_their_own_folder(desk):
    desk.write(user='[[notify]]\ncommand = ["./tell"]\n[secret.key]\nfile = "key.txt"\ntools = ["x"]')
    policy, folder = desk.policy(), desk.paths["user"].parent
    assert policy.notice_targets[0].folder == str(folder)
    assert "secret's file" in desk.decide("read", {"path": str(folder / "key.txt")}).reason


def test_the_workspace_is_the_repository_and_never_the_home_folder(desk, home):
    desk.write(user=CODING)
    inner = desk.file("src/a.py", "").parent
    assert desk.effect("write", inner, path="../README.md") == "allow"
    assert desk.effect("write", home, path="notes.txt") == "ask"


def test_tests_of_the_lowest_layer_and_of_locked_files_run(desk):
    test = '[[test]]\ntool = "{}"\nexpect = "deny"\n'
    desk.write(managed="locked = true\n" + test.format("m"), user=test.format("u"))
    assert [it.call.tool for it in lint.run_tests(desk.policy())] == ["m", "u"]
    desk.write(project=test.format("p"), local=test.format("l"))
    assert [it.call.tool for it in lint.run_tests(desk.policy())] == ["m", "p", "l"]


@pytest.mark.parametrize("layer", ["managed", "user"])
def test_a_broken_higher_layer_blocks_everything(desk, layer):
    desk.write(**{layer: '\nalow = ["x"]'})
    effect, message = desk.hook("git checkout main")
    assert effect in ("deny", "blocked") and f"{desk.paths[layer]}:2" in message
    desk.paths[layer].unlink()
    desk.paths[layer].symlink_to("gone")
    with pytest.raises(PolicyError, match="can't be read"):
        desk.policy()


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize(
    "text", ["\n<<<<<<< HEAD", '\nalow = ["x"]', '\nextends = "gone.toml"', '\n"\U0001f600\\u007f" = 1']
)
def test_a_broken_project_blocks_all_but_leaving_the_branch(desk, tmp_path, text, trusted):
    desk.write(user=CODING + 'allow = ["shell(git checkout *)", "shell(git merge *)"]', project="")
    if trusted:
        desk.trust()
    desk.write(project=text)
    for command in ("ls", "git checkout main && ls", "git checkout main > out", "git checkout $(make)"):
        decision = desk.decide("shell", {"command": command})
        assert decision.effect == "deny" and f"{desk.paths['project']}:2" in decision.reason
    for command in (
        "git checkout main",
        "git status",
        "git merge --abort",
        f"cd {desk.root} && git checkout -",
    ):
        assert desk.shell(command) == "allow", command
    (other := tmp_path / "other").mkdir()
    assert desk.shell("ls", other) == "allow"


@pytest.mark.parametrize("daemon", ["0", "1"])
def test_the_hook_follows_every_layer_with_one_record_line_a_call(desk, store_url, daemon):
    def effect(command):
        return desk.hook(command, SAYSO_DAEMON=daemon)[0]

    desk.write(user=CODING)
    assert [effect("ls"), effect("ls"), effect("make docs2")] == ["allow", "allow", "ask"]
    desk.write(project='deny = ["shell(ls *)"]\nallow = ["shell(make docs2)"]')
    assert [effect("ls"), effect("make docs2")] == ["deny", "ask"]
    desk.trust()
    assert effect("make docs2") == "allow"
    desk.write(project="")
    assert [effect("ls"), effect("pwd")] == ["deny", "allow"]
    with Store(store_url) as store:
        assert len(list(store.calls())) == 8


def test_the_hook_takes_a_policy_or_layers(desk):
    assert desk.hook("ls", "--policy", "sayso.toml")[0] == "blocked"
