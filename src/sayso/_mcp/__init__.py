"""`sayso mcp`: a proxy between an MCP client and one server.

It relays JSON-RPC between a client and a server that speak the same protocol revision, lets them
negotiate, and changes only what the policy needs. "Handshake" revisions open a session with `initialize`.
In "stateless" ones, each request carries its own version and capabilities.

    client ── stdio.py or listener.py ── relay.py ── child.py or remote.py ── server

calls.py      one tools/call through the pipeline; with dialog.py, tasks.py and results.py
catalog.py    the server's tools, and whether their definitions have changed
wire.py       reading and making messages; routing_headers.py repeats parts of them as HTTP headers
              server_messages.py reads a server's, which may be sloppy
endpoint.py   one HTTP request of remote.py's
exchange.py   one HTTP request of the listener's; streams.py has what lasts between them
configs.py    putting the proxy into a client's config file; with config_entries.py
"""
