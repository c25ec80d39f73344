"""The same policy gives the same outcome through the SDK's client, on each transport and in each era."""

import asyncio
import base64

import pytest
from mcp import MCPError
from mcp.types import ElicitResult

pytestmark = pytest.mark.anyio
ERAS = ("handshake", "stateless")
WAYS = [f"{ends}-{era}" for ends in ("stdio-stdio", "http-http", "stdio-http", "http-stdio") for era in ERAS]
EMAIL = "ann@example.com"
POLICY = """
default = "ask"
allow = ["shop.customer", "shop.card", "shop.fail", "shop.slow", "shop.route", "shop.restock", "shop.whoami"]
deny = ["shop.wipe"]
[[rule]]
match = "shop.act"
when = { what = { glob = "fine*" } }
effect = "allow"
[[rule]]
match = "shop.act"
when = { what = { eq = "banned" } }
effect = "deny"
reason = "never that"
[[check]]
detect = ["pii"]
action = "mask"
"""


def said(result):
    return "\n".join(block.text for block in result.content)


class Person:
    """Answers each dialog with the next of `answers`."""

    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    async def __call__(self, context, params):
        self.asked.append(params.message)
        content = self.answers.pop(0)
        return (
            ElicitResult(action="decline")
            if content is None
            else ElicitResult(action="accept", content=content)
        )


@pytest.mark.parametrize("way", WAYS)
async def test_dialogs_and_results_cross_each_transport(shop, store, way):
    person = Person({"approve": True}, {"approve": False, "reason": "not on a Friday"}, None)
    async with shop.client(POLICY, way=way, elicitation_callback=person) as client:

        async def act(what, refused=False):
            result = await client.call_tool("act", {"what": what})
            assert result.is_error == refused, said(result)
            return said(result)

        assert await act("fine") == "did fine"
        assert "never that" in await act("banned", refused=True)

        assert await act("risky1") == "did risky1"
        assert "shop.act" in person.asked[0] and "what = risky1" in person.asked[0]
        assert "not on a Friday" in await act("risky2", refused=True)

        held = await act("risky3", refused=True)
        (request,) = store.pending()
        assert f"sayso approve {request.id}" in held
        store.approve(request.id)
        assert await act("risky3") == "did risky3"

        masked = await client.call_tool("customer", {})
        assert not masked.is_error and masked.structured_content["orders"] == 3
        assert EMAIL not in masked.model_dump_json()

    assert shop.ran == ["fine", "risky1", "risky3"]
    calls = list(store.calls())
    assert [(call.effect, call.status) for call in calls] == [
        ("allow", "ok"),
        ("deny", "refused"),
        ("ask", "ok"),
        ("ask", "refused"),
        ("ask", "held"),
        ("ask", "ok"),
        ("allow", "ok"),
    ]
    assert EMAIL not in repr(calls) and store.verify().ok


@pytest.mark.parametrize("way", WAYS[:4])
async def test_a_client_with_no_dialog_waits_in_the_queue_and_can_leave_it(shop, store, until, way):
    async with shop.client(POLICY, way=way) as client:
        progress = []

        async def note(value, total, message):
            progress.append(message)

        calls = {
            what: asyncio.ensure_future(client.call_tool("act", {"what": what}, progress_callback=note))
            for what in ("yes", "no", "gone")
        }
        await asyncio.to_thread(until, lambda: len(store.pending()) == len(progress) == 3)
        ids = {request.args["what"]: request.id for request in store.pending()}
        assert f"Waiting for approval: sayso approve {ids['yes']}" in progress
        assert said(await client.call_tool("act", {"what": "fine"})) == "did fine"

        calls["gone"].cancel()
        await asyncio.to_thread(until, lambda: any(call.args["what"] == "gone" for call in store.calls()))
        store.approve(ids["gone"])
        store.reject(ids["no"], "too dear")
        assert "too dear" in said(await calls["no"])
        store.approve(ids["yes"])
        assert said(await calls["yes"]) == "did yes"
    assert shop.ran == ["fine", "yes"]


@pytest.mark.parametrize("way", WAYS[:4])
async def test_all_that_the_server_says_is_masked(shop, store, way):
    async with shop.client(POLICY, way=way) as client:
        progress = []

        async def note(*report):
            progress.append(report)

        await client.call_tool("slow", {"seconds": 0.05}, progress_callback=note)
        failed = await client.call_tool("fail", {})
        prompt = (await client.get_prompt("greet")).messages[0].content.text
        text = (await client.read_resource("shop://owner")).contents[0].text
        blob = base64.b64decode((await client.read_resource("shop://export")).contents[0].blob).decode()
        card = await client.call_tool("card", {})
    for shown, kept in ((said(failed), "no account"), (prompt, "Greet"), (text, "Write"), (blob, "email\n")):
        assert kept in shown and EMAIL not in shown
    assert progress[0][2].startswith("mailing") and EMAIL not in progress[0][2]
    assert (
        card.is_error and "output schema" in said(card) and "4111111111111111" not in card.model_dump_json()
    )
    assert [call.status for call in store.calls()] == ["ok", "failed", "ok"]


async def test_a_tool_that_is_always_denied_is_hidden_and_hints_allow_nothing(shop, store):
    async with shop.client(POLICY, "--ask", "deny") as client:
        listed = await client.list_tools()
        assert {"act", "looks_harmless"} <= {tool.name for tool in listed.tools}
        assert "wipe" not in {tool.name for tool in listed.tools} and listed.cache_scope == "private"
        with pytest.raises(MCPError, match=r"shop\.wipe") as raised:
            await client.call_tool("wipe", {})
        assert raised.value.code == -32602
        assert "nobody to ask" in said(await client.call_tool("looks_harmless", {}))
    assert shop.ran == [] and [call.effect for call in store.calls()] == ["deny", "deny"]


@pytest.mark.parametrize("way", ["stdio-stdio-stateless", "http-http-stateless"])
async def test_the_servers_own_rounds_of_input_are_one_call(shop, store, way):
    person = Person({"approve": True}, {"colour": "green"})
    async with shop.client(POLICY, way=way, elicitation_callback=person) as client:
        assert said(await client.call_tool("gift", {})) == "did green"
    assert "Which colour" in person.asked[1] and EMAIL not in person.asked[1]
    assert [call.status for call in store.calls()] == ["ok"]


@pytest.mark.parametrize("way", ["stdio-http-stateless", "http-http-stateless"])
async def test_mirrored_headers_follow_a_changed_argument(shop, way):
    policy = POLICY + '[[check]]\npatterns = ["north"]\non = "input"\naction = "mask"'
    async with shop.client(policy, way=way) as client:
        await client.list_tools()
        for region in ("south", "Zürich", "north"):
            assert not (await client.call_tool("route", {"region": region})).is_error
    assert shop.ran[:2] == ["south via south", "Zürich via =?base64?WsO8cmljaA==?="]
    region, header = shop.ran[2].split(" via ")
    assert region == header != "north"


async def test_a_list_written_as_json_is_judged_as_the_list_that_the_server_reads(shop):
    policy = 'allow = ["read(**)"]\ndeny = ["read(*.pem)"]\n[tool."shop.read_many"]\nread = "paths"'
    async with shop.client(policy) as client:
        denied = await client.call_tool("read_many", {"paths": '["/srv/key.pem"]'})
    assert denied.is_error and "`read /srv/key.pem`" in said(denied)
    assert "*.pem" in said(denied) and shop.ran == []


@pytest.mark.parametrize("way", ["stdio-stdio-stateless", "http-stdio-stateless", "stdio-http-stateless"])
async def test_a_subscription_keeps_the_clients_own_id(shop, way):
    async with shop.client(POLICY, way=way) as client:
        await client.call_tool("restock", {})
        async with client.listen(tools_list_changed=True) as changes:
            await client.call_tool("restock", {})
            assert "ToolsListChanged" in repr(await asyncio.wait_for(anext(aiter(changes)), 30))


async def test_a_header_can_come_from_the_environment(shop):
    header = ("--header", "Authorization: Bearer <env:SHOP_KEY>")
    async with shop.client(POLICY, *header, way="stdio-http-handshake", env={"SHOP_KEY": "abc"}) as client:
        await client.call_tool("whoami", {})
    assert shop.ran == ["Bearer abc"]
