"""References to secrets in arguments and headers, marked fields, and schemas."""

import json
import re

import pytest

VALUE = "plum-orchard-by-night"
LISTED = '\n[secret.key]\nenv = "SHOP_KEY"\n'


def text(reply):
    return reply["result"]["content"][0]["text"]


def saying(words, **more):
    return {"reply": {"result": {"content": [{"type": "text", "text": words}], **more}}}


def test_only_the_server_sees_a_value_and_only_for_a_tool_that_may(puppet, store, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", VALUE)
    wire = puppet(f'default = "ask"{LISTED}tools = ["shop.act"]').shake_hands(elicitation={})
    read = {"reply": {"result": {"contents": [{"text": f"key {VALUE}"}]}}}
    seen = [wire.ask("resources/read", read), form := wire.call("act", {"auth": {"key": "<secret:key>"}})]
    wire.send(id=form["id"], result={"action": "accept", "content": {"approve": True}})
    assert text(wire.read()) == "done" and "<secret:key>" in form["params"]["message"]
    assert wire.heard()[0]["params"]["arguments"] == {"auth": {"key": VALUE}}
    assert "may not receive" in text(wire.call("risky", {"key": "<secret:key>"}))
    assert "unknown" in text(wire.call("act", {"key": "<secret:other>"}))
    assert len(wire.heard()) == 1 and VALUE not in repr([seen, list(store.calls())])


@pytest.mark.anyio
@pytest.mark.parametrize("receivers", ['tools = ["shop.*"]', 'hosts = ["127.0.0.1"]'])
async def test_a_header_takes_a_secret_that_never_comes_back(shop, store, receivers):
    policy, header = f'default = "allow"{LISTED}{receivers}', "Authorization: Token <secret:key>"
    options = {"way": "stdio-http-stateless", "env": {"SHOP_KEY": VALUE}}
    async with shop.client(policy, "--header", header, **options) as client:
        shown = (await client.call_tool("whoami", {})).model_dump_json()
    assert shop.ran == [f"Token {VALUE}"]
    assert "did Token" in shown and VALUE not in shown + repr(list(store.calls()))


@pytest.mark.parametrize("receivers", ['tools = ["shop.act"]', 'hosts = ["example.com"]'])
def test_a_header_cannot_take_a_secret_that_is_for_others(cli, write_policy, receivers):
    write_policy(LISTED + receivers)
    flags = ("--name", "shop", "--url", "http://127.0.0.1/mcp", "--header", "X-Key: <secret:key>")
    done = cli("mcp", *flags, env={"SHOP_KEY": VALUE})
    assert done.returncode == 2 and "secret key" in done.stderr and VALUE not in done.stderr


@pytest.mark.parametrize("structured", [True, False])
def test_a_marked_field_becomes_a_reference_that_a_later_call_can_pass_on(puppet, structured):
    policy = (
        'default = "allow"\n[secret.login]\nresult_of = "shop.act"\nfields = "token"\ntools = "shop.risky"'
    )
    wire, data = puppet(policy).shake_hands(), {"user": "ann", "token": VALUE}
    reply = wire.call("act", saying(json.dumps(data), **({"structuredContent": data} if structured else {})))
    shown = json.loads(text(reply))
    assert shown["user"] == "ann" and re.fullmatch("<secret:.*>", shown["token"])
    assert reply["result"].get("structuredContent") == (shown if structured else None)
    wire.call("risky", {"token": shown["token"]})
    assert wire.heard()[1]["params"]["arguments"] == {"token": VALUE}


def test_a_schema_is_about_the_tools_data_and_not_its_errors_or_resources(puppet):
    wire = puppet(
        'default = "allow"\n[[check]]\nschema = { type = "object", required = ["total"] }'
    ).shake_hands()
    for orders in (
        saying("Three", structuredContent={"total": 3}),
        saying('{"total": 3}'),
        saying("No", isError=True),
    ):
        assert wire.call("act", orders)["result"] == orders["reply"]["result"]
    for orders in (saying('{"total": 3}', structuredContent={}), saying("Three"), {"reply": {"result": {}}}):
        assert "schema" in text(wire.call("act", orders))
    assert wire.ask("resources/read", {"reply": {"result": {"contents": []}}})["result"] == {"contents": []}
