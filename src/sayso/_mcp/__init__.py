"""`sayso mcp`: a proxy between an MCP client and one server.

It relays JSON-RPC between peers of the same era, lets them negotiate, and touches only what the
policy needs. "Handshake" revisions open with `initialize`; in "stateless" ones each request says all.

    client ── stdio.py or listener.py ── relay.py ── child.py or remote.py ── server

calls.py      one tools/call through the pipeline; with dialog.py, tasks.py and results.py
catalog.py    the server's tools, and whether their definitions have changed
wire.py       reading and making messages; mirrors.py has the headers that repeat them over HTTP
exchange.py   one HTTP request of the listener's; streams.py has what lasts between them
configs.py    putting the proxy into a client's config file; with entries.py
"""
