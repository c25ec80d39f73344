"""The HTTP front that the console (`sayso serve`) and the MCP listener (`sayso mcp --listen`) share.

server.py    binds a socket and runs uvicorn; the only module here that needs an extra
origins.py   checks the Host and Origin headers, which keeps other sites' pages out
incoming.py  reads a request's headers, its bearer token and its body, up to a limit

This is plain ASGI, because the `mcp` extra has no starlette. Each server words its own refusals.
"""
