"""A server on loopback that speaks OpenAI's, Anthropic's and Google's APIs, and keeps its own bill."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Provider(ThreadingHTTPServer):
    """Says the pieces of `text`. If a request offers tools and has no result yet, it calls `weather`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.text = ['{"answer": ', '"it is\u2028', 'sunny"}']
        #: The path and body of each request, the input and output billed for each, and statuses to fail with.
        self.requests, self.billed, self.failures = [], [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path, body):
        """The whole reply, and the same reply as events."""
        apis = {
            "chat/completions": chat,
            "/completions": completion,
            "responses": responses,
            "embeddings": embeddings,
            "generations": images,
            "messages": messages,
            "awPredict": messages,
            "enerateContent": gemini,
            "interactions": interactions,
        }
        api = next((api for end, api in apis.items() if path.endswith(end)), None)
        if api is None:
            return {"input_tokens": 3, "totalTokens": 3, "data": [], "id": "x"}, None
        n = len(self.billed)
        self.billed.append((1000 + n, 0 if api is embeddings else 70 + n))
        calls = bool(body.get("tools")) and "21 degrees" not in json.dumps(body)
        return api(body, self.text, calls, *self.billed[-1])


def chat(body, text, calls, given, made):
    head = {"id": "c1", "created": 1, "model": body["model"]}
    usage = {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made}
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "".join(text)}}
    deltas = [{"delta": {"role": "assistant"}}, *({"delta": {"content": it}} for it in text)]
    deltas.append({"delta": {}, "finish_reason": "stop"})
    chunks = [{"choices": [{"index": 0, **delta}]} for delta in deltas]
    if body.get("stream_options", {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    events = [{**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks]
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, [*events, "[DONE]"]


def completion(body, text, calls, given, made):
    whole, _ = chat(body, text, calls, given, made)
    return {**whole, "choices": [{"index": 0, "text": "".join(text)}]}, None


def embeddings(body, text, calls, given, made):
    usage = {"prompt_tokens": given, "total_tokens": given}
    return {"model": body["model"], "data": [{"index": 0, "embedding": [0.5]}], "usage": usage}, None


def images(body, text, calls, given, made):
    details = {"image_tokens": 0, "text_tokens": given}
    usage = {"input_tokens": given, "output_tokens": made, "input_tokens_details": details}
    return {"created": 1, "data": [{"b64_json": "AAAA"}], "usage": usage}, None


def responses(body, text, calls, given, made):
    part = {"type": "output_text", "text": "".join(text), "annotations": []}
    item = {"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": [part]}
    usage = {"input_tokens": given, "output_tokens": made, "input_tokens_details": {"cached_tokens": 0}}
    head = {"id": "r1", "object": "response", "model": body["model"], "output": []}
    whole, at = {**head, "status": "completed", "output": [item], "usage": usage}, {"output_index": 0}
    within = {**at, "content_index": 0, "item_id": "m1"}
    events = [
        {"type": "response.created", "response": head},
        {"type": "response.output_item.added", **at, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **within, "part": {**part, "text": ""}},
        *({"type": "response.output_text.delta", **within, "delta": it, "logprobs": []} for it in text),
        {"type": "response.completed", "response": whole},
    ]
    return whole, [{**event, "sequence_number": n} for n, event in enumerate(events)]


def messages(body, text, calls, given, made):
    block = {"type": "text", "text": "".join(text)}
    start, deltas = {**block, "text": ""}, [{"type": "text_delta", "text": it} for it in text]
    if calls:
        block = start = {"type": "tool_use", "id": "t1", "name": "weather", "input": {}}
        deltas = []
    usage = {"input_tokens": given - 400, "cache_read_input_tokens": 400, "output_tokens": 1}
    head = {"id": "m1", "type": "message", "role": "assistant", "model": body.get("model", "house")}
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    events = [
        {"type": "message_start", "message": {**head, "content": [], "usage": usage}},
        {"type": "ping"},
        {"type": "content_block_start", "index": 0, "content_block": start},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": made}},
        {"type": "message_stop"},
    ]
    return {**head, **stop, "content": [block], "usage": {**usage, "output_tokens": made}}, events


def gemini(body, text, calls, given, made):
    def reply(part, last=True):
        candidate = {
            "content": {"role": "model", "parts": [part]},
            **({"finishReason": "STOP"} if last else {}),
        }
        output = {"candidatesTokenCount": made - 20, "thoughtsTokenCount": 20} if last else {}
        return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": given, **output}}

    if calls:
        whole = reply({"functionCall": {"name": "weather", "args": {}}})
        return whole, [whole]
    return reply({"text": "".join(text)}), [reply({"text": it}, it is text[-1]) for it in text]


def interactions(body, text, calls, given, made):
    step = {"type": "model_output", "content": [{"type": "text", "text": "".join(text)}]}
    usage = {"total_input_tokens": given, "total_output_tokens": made}
    whole = {"id": "i1", "status": "completed", "model": body["model"], "steps": [step], "usage": usage}
    deltas = [{"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": it}} for it in text]
    return whole, [*deltas, {"event_type": "interaction.completed", "interaction": whole}]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw, path = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.path.partition("?")[0]
        body = json.loads(raw) if raw.startswith(b"{") else {}
        self.server.requests.append((path, body))
        if self.server.failures:
            status = self.server.failures.pop(0)
            error = {"error": {"message": "not now, ann@example.com"}}
            return self._send(status, "application/json", json.dumps(error))
        whole, events = self.server.answer(path, body)
        if body.get("stream") or "alt=sse" in self.path:
            end = "\r\n" if "alt=sse" in self.path else "\n"
            return self._send(200, "text/event-stream", "".join(_event(it, end) for it in events))
        return self._send(200, "application/json", json.dumps(whole))

    do_GET = do_POST

    def _send(self, status, kind, text):
        data = gzip.compress(text.encode())
        self.send_response(status)
        headers = {"Content-Type": kind, "Content-Encoding": "gzip", "Content-Length": len(data)}
        for name, value in {**headers, "retry-after-ms": 1, "x-request-id": "req-1"}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _event(event, end):
    if isinstance(event, str):
        return f"data: {event}{end}{end}"
    name = f"event: {event['type']}{end}" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}{end}{end}"
