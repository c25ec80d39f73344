"""An MCP server with its own authorization server, both from the SDK. Every user consents at once.

Refresh tokens rotate, and one that is used twice ends every grant. POST /control changes the state, and
returns it.
"""

import secrets
import socket
import sys
import time

import anyio
import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.responses import JSONResponse

listening = socket.create_server(("127.0.0.1", 0))
BASE = f"http://127.0.0.1:{listening.getsockname()[1]}"
state = {"lifetime": 3600, "consents": True, "refreshes": 0, "reuses": 0, "issued": []}
codes, access, refresh = {}, {}, {}
clients = {
    "known": OAuthClientInformationFull(
        client_id="known", redirect_uris=sys.argv[1:], token_endpoint_auth_method="none"
    )
}


def issue(client, scopes):
    first, second = secrets.token_hex(8), secrets.token_hex(8)
    state["issued"] += [first, second]
    grant = {"client_id": client.client_id, "scopes": scopes}
    access[first] = AccessToken(token=first, expires_at=int(time.time()) + state["lifetime"] + 1, **grant)
    refresh[second] = RefreshToken(token=second, **grant)
    return OAuthToken(access_token=first, refresh_token=second, expires_in=state["lifetime"])


class Provider:
    async def get_client(self, client_id):
        return clients.get(client_id)

    async def register_client(self, client_info):
        clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if not state["consents"]:
            return construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        code, fields = secrets.token_hex(8), params.model_dump() | {"scopes": params.scopes or []}
        codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return issue(client, authorization_code.scopes)

    async def load_refresh_token(self, client, refresh_token):
        if refresh_token not in refresh:
            state["reuses"] += 1
            await self.revoke_token(None)
        return refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        state["refreshes"] += 1
        await anyio.sleep(0.3)  # Long enough for proxies to collide.
        return issue(client, scopes)

    async def load_access_token(self, token):
        return access.get(token)

    async def revoke_token(self, token):
        access.clear()
        refresh.clear()


server = MCPServer(
    "members",
    auth_server_provider=Provider(),
    auth=AuthSettings(
        issuer_url=BASE,
        resource_server_url=f"{BASE}/mcp",
        validate_token_resource=False,
        client_registration_options=ClientRegistrationOptions(enabled=True),
        revocation_options=RevocationOptions(enabled=True),
    ),
)


@server.custom_route("/control", ["POST"])
async def control(request):
    orders = await request.json()
    for name in orders.pop("clear", ()):
        {"access": access, "refresh": refresh}[name].clear()
    state.update(orders)
    return JSONResponse(state)


@server.tool()
async def echo(ctx: Context) -> str:
    said = f"you sent {ctx.request_context.request.headers['authorization']}"
    await ctx.report_progress(1, message=said)
    return said


print(f"listening at {BASE}/mcp", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listening])
