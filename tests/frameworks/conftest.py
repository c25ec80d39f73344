import pytest
from frameworks.on_langchain import LangChain, LangGraph
from frameworks.on_openai import OpenAIAgents
from frameworks.on_pydantic import PydanticAI


@pytest.fixture(params=[OpenAIAgents, LangChain, LangGraph, PydanticAI], ids=lambda kind: kind.__name__)
def framework(request):
    """The driver of each framework that pauses and resumes."""
    return request.param


class Shop:
    """Tools, and what they really did."""

    def __init__(self):
        self.done = []

        def refund(order: str, amount: int = 10) -> str:
            """Refund an order."""
            self.done.append((order, amount))
            if order == "broken":
                raise ConnectionError("the bank is away")
            return f"refunded {amount}"

        def customer() -> dict:
            """Look up the customer."""
            return {"email": "ann@example.com", "orders": 3}

        self.tools = [refund, customer]


@pytest.fixture
def shop():
    return Shop()
