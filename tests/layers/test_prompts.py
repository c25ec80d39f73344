import re
import shlex

import pytest

from sayso import ApprovalRequired, Guard
from sayso._cli.main import run
from sayso._model.call import Call
from sayso._policy.prompt import prompt_for

USER = 'extends = ["coding"]\n'


def prompt(desk, tool, **args):
    policy = desk.policy()
    call = Call(tool, args, cwd=str(desk.root), workspace=policy.root)
    decision = policy.decide(call)
    assert decision.effect == "ask"
    return prompt_for(policy, call, decision)


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        *(
            ("shell", {"command": command})
            for command in (
                "git push origin main; npm publish | tee /etc/a.log",
                "sudo make 'a b' \"it's\" '*' 'x|y'",
                "FOO=1 ./deploy.sh ~/x",
                "cp a '/opt/[x] {a,b}?.txt'",
                'gh pr create --title x --body "$(cat notes.md)"',
                "curl https://example.com/a?b=c",
            )
        ),
        ("write", {"path": ".husky/pre-commit"}),
        ("read", {"path": "~/.npmrc"}),
        ("fetch", {"url": "https://example.com/a"}),
        ("fetch", {"url": "http://[::1]:3000/a"}),
        ("github.create-issue", {"title": "x"}),
    ],
)
def test_the_command_in_a_prompt_stops_the_asking(desk, monkeypatch, tool, args):
    desk.write(user=USER)
    monkeypatch.chdir(desk.root)
    (command,) = re.findall(r"`sayso (allow .*)`", prompt(desk, tool, **args))
    assert run(shlex.split(command)) == 0
    assert desk.decide(tool, args).effect == "allow"


def test_every_part_is_named_with_what_holds_it(desk):
    rule = '[[rule]]\nmatch = "shell(make release)"\neffect = "ask"\nreason = "Tell Dana first."'
    desk.write(user=USER + rule)
    said = prompt(desk, "shell", command="ls; npm publish; make release; python3 -c 1")
    assert "3 parts ask: `npm publish`, `make release`, `python3 -c 1`" in said and "Tell Dana" in said
    assert "change the rule `shell(make release)` (user layer, policy.toml:2)" in said
    assert "No narrow rule would allow `python3 -c 1`" in said
    assert said.endswith("`sayso allow 'shell(npm publish)'`.")
    assert "asks is `make release`" in prompt(desk, "shell", command="ls; make release")


def test_a_prompt_for_very_many_parts_counts_the_rest(desk):
    desk.write(user=USER)
    said = prompt(desk, "shell", command="; ".join(f"deploy {n}" for n in range(100)))
    assert "100 parts ask" in said and "and 60 more" in said


@pytest.mark.parametrize(
    ("name", "advice"), [("sayso.toml", "sayso allow --project refund"), ("a.toml", "to `allow` in a.toml")]
)
def test_a_queued_request_says_it_too(desk, cli, store_url, name, advice):
    with Guard(desk.file(name, 'default = "ask"'), store_url, approver="queue") as guard:
        with pytest.raises(ApprovalRequired, match=advice):
            guard.tool(lambda: None, name="refund")()
        assert guard.store.pending()[0].reason == "No rule matches `refund`, and the default is to ask"
    assert advice in cli("pending").stdout


def test_an_origin_and_a_missing_allow_are_both_named(desk):
    desk.write(user=USER + '[[origin]]\nmatch = "send"\nargs = ["to"]\nfrom = ["user"]')
    said = prompt(desk, "send", to="eve@example.com")
    assert "eve@example.com" in said and "policy.toml:2" in said and "`sayso allow send`" in said
