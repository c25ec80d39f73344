"""A server on the official SDK with what the conformance scenarios call. Give `http` to serve that."""

import base64
import socket
import sys
import warnings

import anyio
import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http import EventMessage, EventStore

warnings.simplefilter("ignore")
BYTES = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0").decode()
IMAGE = {"type": "image", "data": BYTES, "mimeType": "image/png"}


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded"}}


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


CONTENT = {
    "test_simple_text": [text("Simple")],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": BYTES, "mimeType": "audio/wav"}],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [text("Mixed"), IMAGE, embedded("test://mixed-content-resource")],
}
OPTIONS = ["option1", "option2", "option3"]
FORMS = {
    "test_elicitation": {"username": {"type": "string"}, "email": {"type": "string"}},
    "test_elicitation_sep1034_defaults": {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": {"type": "string", "enum": OPTIONS},
        "titledSingle": {"type": "string", "oneOf": titled("value1", "value2")},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        "untitledMulti": {"type": "array", "items": {"type": "string", "enum": OPTIONS}},
        "titledMulti": {"type": "array", "items": {"anyOf": titled("value1", "value2")}},
    },
}
OTHERS = ["test_tool_with_logging", "test_tool_with_progress", "test_error_handling", "test_sampling"]
MODERN_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"type": "object", "properties": {"city": {"type": "string"}}}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "additionalProperties": False,
}
PROMPTS = {
    "test_simple_prompt": lambda args: [text("Simple")],
    "test_prompt_with_arguments": lambda args: [text(f"With {args['arg1']} and {args['arg2']}")],
    "test_prompt_with_embedded_resource": lambda args: [embedded(args["resourceUri"]), text("Read it")],
    "test_prompt_with_image": lambda args: [IMAGE, text("Look at it")],
}


async def list_tools(ctx, params):
    schemas = {name: {"type": "object"} for name in (*CONTENT, *FORMS, *OTHERS, "test_reconnection")}
    schemas["json_schema_2020_12_tool"] = MODERN_SCHEMA
    tools = [types.Tool(name=name, description=name, input_schema=one) for name, one in schemas.items()]
    return types.ListToolsResult(tools=tools)


async def call_tool(ctx, params):
    name, session, said = params.name, ctx.session, "Done"
    if name in FORMS:
        schema = {"type": "object", "properties": FORMS[name]}
        said = (await session.elicit_form("Fill this in", schema, ctx.request_id)).action
    elif name == "test_sampling":
        asked = [types.SamplingMessage(role="user", content=text(params.arguments["prompt"]))]
        reply = await session.create_message(asked, max_tokens=100, related_request_id=ctx.request_id)
        said = reply.content.text
    elif name == "test_reconnection" and ctx.close_sse_stream:
        await ctx.close_sse_stream()
        await anyio.sleep(0.1)
    for step in (0, 50, 100):
        if name == "test_tool_with_logging":
            await session.send_log_message("info", f"At {step}", related_request_id=ctx.request_id)
        elif name == "test_tool_with_progress":
            await session.report_progress(step, 100)
        await anyio.sleep(0.02)
    content = CONTENT.get(name, [text(said)])
    return types.CallToolResult(content=content, is_error=name == "test_error_handling")


async def list_resources(ctx, params):
    return types.ListResourcesResult(resources=[{"uri": "test://static-text", "name": "text"}])


async def read_resource(ctx, params):
    held = {"blob": BYTES} if params.uri.endswith("binary") else {"text": f"The text of {params.uri}"}
    return types.ReadResourceResult(contents=[{"uri": params.uri, "mimeType": "text/plain", **held}])


async def list_prompts(ctx, params):
    return types.ListPromptsResult(prompts=[{"name": name, "description": name} for name in PROMPTS])


async def get_prompt(ctx, params):
    parts = PROMPTS[params.name](params.arguments)
    return types.GetPromptResult(messages=[{"role": "user", "content": part} for part in parts])


async def complete(ctx, params):
    return types.CompleteResult(completion={"values": ["paris"]})


async def agree(ctx, params):
    return types.EmptyResult()


class Events(EventStore):
    def __init__(self):
        self.kept = []

    async def store_event(self, stream_id, message):
        self.kept.append((stream_id, message))
        return str(len(self.kept) - 1)

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.kept[int(last_event_id)][0]
        for number, (other, message) in enumerate(self.kept):
            if number > int(last_event_id) and other == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


server = Server(
    "conformant",
    version="1",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_resources=list_resources,
    on_read_resource=read_resource,
    on_subscribe_resource=agree,
    on_unsubscribe_resource=agree,
    on_set_logging_level=agree,
    on_list_prompts=list_prompts,
    on_get_prompt=get_prompt,
    on_completion=complete,
)


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if sys.argv[1:] == ["http"]:
    listening = socket.create_server(("127.0.0.1", 0))
    print(f"listening at http://127.0.0.1:{listening.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
    app = server.streamable_http_app(event_store=Events(), retry_interval=50)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listening])
else:
    anyio.run(over_stdio)
