"""A support agent that several shops share. Large refunds wait for one of that shop's managers.

pip install '.[langchain]' fastapi uvicorn  # in a clone of sayso
uvicorn --app-dir examples/support_agent --factory app:create_app

curl localhost:8000/tickets/1 -H 'Authorization: Bearer acme-ann' --json '{"text": "refund 80 on A1"}'
curl localhost:8000/approvals -H 'Authorization: Bearer acme-max'
curl localhost:8000/approvals/ID -H 'Authorization: Bearer acme-max' --json '{"approve": true}'
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langgraph.checkpoint.memory import InMemorySaver
from model import Clerk

from sayso import Guard, InputError, NotAllowed, Refused
from sayso.integrations.langchain import GuardMiddleware


@dataclass(frozen=True)
class Person:
    tenant: str
    name: str
    roles: tuple[str, ...] = ()


# In place of your own sign-in and database.
PEOPLE = {
    "acme-ann": Person("acme", "ann"),
    "acme-max": Person("acme", "max", ("manager",)),
    "globex-gil": Person("globex", "gil"),
    "globex-mia": Person("globex", "mia", ("manager",)),
}
ORDERS = {("acme", "A1"): "sent to jo@example.com", ("globex", "G1"): "being packed"}


def signed_in(authorization: Annotated[str, Header()] = "") -> Person:
    if person := PEOPLE.get(authorization.removeprefix("Bearer ")):
        return person
    raise HTTPException(401, "Sign in first")


SignedIn = Annotated[Person, Depends(signed_in)]


def create_app(store: str | None = None) -> FastAPI:
    app, guard = FastAPI(), Guard(Path(__file__).with_name("sayso.toml"), store)
    paid = app.state.paid = []

    # The tenant comes from the sign-in, and never from the model.
    def look_up_order(order: str, runtime: ToolRuntime[Person]) -> str:
        """Say where an order is."""
        return ORDERS.get((runtime.context.tenant, order), "There is no such order")

    def refund(order: str, amount: int, runtime: ToolRuntime[Person]) -> str:
        """Pay back part of an order."""
        if (runtime.context.tenant, order) not in ORDERS:
            return "There is no such order"
        paid.append((runtime.context.tenant, order, amount))
        return f"Refunded {amount} on {order}"

    agent = create_agent(
        Clerk(),
        [look_up_order, refund],
        middleware=[GuardMiddleware(guard)],
        context_schema=Person,
        checkpointer=InMemorySaver(),  # With a lasting one, paused tickets outlive a restart.
    )

    async def advance(thread: str, asker: Person, given: dict | None) -> dict:
        """Run a ticket on behalf of whoever asked. With nothing given, it resumes on the store's answers."""
        config = {"configurable": {"thread_id": thread}}
        try:
            with guard.run(tenant=asker.tenant, user=asker.name):
                result = await agent.ainvoke(given, config, context=asker)
        except Refused as refusal:  # Of the model itself: a halt, or a spent budget.
            raise HTTPException(429, str(refusal)) from None
        if "__interrupt__" in result:
            return {"waiting_for": [pause.value["request"] for pause in result["__interrupt__"]]}
        return {"reply": result["messages"][-1].content}

    @app.post("/tickets/{number}")
    async def write(number: int, text: Annotated[str, Body(embed=True)], person: SignedIn) -> dict:
        thread = f"{person.tenant}/{person.name}/{number}"
        if (await agent.aget_state({"configurable": {"thread_id": thread}})).interrupts:
            raise HTTPException(409, "This ticket waits for a manager")
        return await advance(thread, person, {"messages": [("user", text)]})

    @app.get("/approvals")
    def approvals(person: SignedIn) -> list[dict]:
        own = (request for request in guard.store.pending() if request.tenant == person.tenant)
        return [{"id": it.id, "user": it.user, "args": it.args, "reason": it.reason} for it in own]

    @app.post("/approvals/{id}")
    async def decide(
        id: str, approve: Annotated[bool, Body()], person: SignedIn, reason: Annotated[str, Body()] = ""
    ) -> dict:
        try:
            request = guard.store.request(id)
        except InputError:
            request = None
        if request is None or request.tenant != person.tenant:
            raise HTTPException(404, "There is no such request")
        try:
            if approve:
                guard.store.approve(request.id, by=person.name, roles=person.roles)
            else:
                guard.store.reject(request.id, reason, by=person.name, roles=person.roles)
        except NotAllowed as refusal:
            raise HTTPException(403, str(refusal)) from None
        return await advance(request.session, Person(request.tenant, request.user), None)

    return app
