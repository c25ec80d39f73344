"""A stand-in for a model's API on loopback, which makes the tool calls that it is given."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel:
    """Makes each of `calls`, pairs of a tool and its input, in a turn of its own, then says "done".

    A subclass speaks one vendor's protocol, with `path`, `results` and `events`.
    """

    #: How the address of a request for the next turn ends.
    path = None

    def __init__(self, calls):
        self.calls = list(calls)
        #: What the model was told of each of its calls.
        self.shown = []
        #: The client's requests for a turn.
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def results(self, request):
        """The text of each tool result in the conversation so far."""
        raise NotImplementedError

    def events(self, request, turn, call):
        """The stream that makes `call`, or ends the session if that is None."""
        raise NotImplementedError

    def answer(self, request):
        if not request.get("tools"):  # The client's own question, such as for a title.
            return self.events(request, len(self.calls), None)
        self.requests.append(request)
        self.shown = list(self.results(request))
        turn = len(self.shown)
        return self.events(request, turn, self.calls[turn] if turn < len(self.calls) else None)


def text_of(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.partition("?")[0].endswith(self.server.model.path):
            self.send_error(404)
            return
        stream = "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in self.server.model.answer(json.loads(body))
        ).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(stream)))
        self.end_headers()
        self.wfile.write(stream)

    def log_message(self, *_):
        pass
