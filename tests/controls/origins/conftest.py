import pytest

from sayso import ApprovalRequired, Denied

POLICY = """
default = "allow"
{top}

[[origin]]
match = "send"
args = ["to", "cc"]
from = ["user", "contacts_*:email", "inbox:sender", "directory"]
except = ["*@corp.example"]
{more}
"""


class Mail:
    """A guard with the tool `send`, and tools that return whatever they are told to."""

    def __init__(self, guard):
        self.guard, self.run, self.sent = guard, guard.run, []

        @guard.tool
        def send(to, cc=None, body=""):
            self.sent.append(to)

        self.send = send

    def returns(self, tool, result, **args):
        return self.guard.tool(lambda **args: result, name=tool)(**args)

    def refusal(self, to, **more):
        """The error of a mail that is not sent, or None."""
        try:
            self.send(to, **more)
        except (ApprovalRequired, Denied) as error:
            return error
        return None

    def passes(self, to, **more):
        return self.refusal(to, **more) is None


@pytest.fixture
def make_mail(make_guard):
    def make(more="", top="", **options):
        return Mail(make_guard(POLICY.format(more=more, top=top), **{"approver": "queue", **options}))

    return make


@pytest.fixture
def mail(make_mail):
    return make_mail()
