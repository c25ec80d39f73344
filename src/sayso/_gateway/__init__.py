"""The only way into the pipeline. Hooks, the MCP proxy, the HTTP API, adapters and `Guard` all go through it.

gateway.py      `Gateway`: submitting a call, and answering a request
call.py         `GuardedCall`: running or trying one call, and acting on it while it is under way
outcomes.py     `Admitted`, `Held` and `Refusal`
pause.py        finding a call's request again after a framework has paused it
definitions.py  the accepted definitions of an MCP server's tools
resident.py     the gateway of a hook, which the daemon keeps open between calls
sandbox.py      the gateway of a session's sandbox, which records what its proxy decides
hosted_sandbox.py  wrapping a host's command, and telling what the sandbox stopped
event_loop.py   waiting on an event loop; it is imported apart, because asyncio is slow to import

The ways in may import nothing that lies behind the gateway, so the types that they need are named here.
"""

from sayso._call.io import BLOCKING, IO
from sayso._call.run import NO_RUN, Run
from sayso._call.settings import Approver, Settings
from sayso._call.signals import GoesOnElsewhere
from sayso._call.step_key import StepKey
from sayso._call.submission import CONFINING, NO_OPTIONS, Invoke, Options, Question, Tool, ToolKind, Wrapping
from sayso._controls.approval.answers import Answer
from sayso._controls.approval.terminal import describe
from sayso._controls.deadline import TooLate
from sayso._controls.entries import error_text, stored_form
from sayso._controls.limits.metering import report_usage
from sayso._gateway.call import GuardedCall
from sayso._gateway.gateway import Gateway
from sayso._gateway.outcomes import Admitted, Held, Outcome, Refusal
from sayso._metering.replies import MOVED_TEXT
from sayso._metering.responses import Reading
from sayso._pipeline.drivers import complete
from sayso._policy.policy import Policy
from sayso._policy.prompt import prompt_for
from sayso._policy.watch import Watched
from sayso._scan.record import mask_text
from sayso._scan.schemas import validator
from sayso._store.requests import LIFETIME, Request, objection, rejection_text

__all__ = [
    "BLOCKING",
    "CONFINING",
    "IO",
    "LIFETIME",
    "MOVED_TEXT",
    "NO_OPTIONS",
    "NO_RUN",
    "Admitted",
    "Answer",
    "Approver",
    "Gateway",
    "GoesOnElsewhere",
    "GuardedCall",
    "Held",
    "Invoke",
    "Options",
    "Outcome",
    "Policy",
    "Question",
    "Reading",
    "Refusal",
    "Request",
    "Run",
    "Settings",
    "StepKey",
    "TooLate",
    "Tool",
    "ToolKind",
    "Watched",
    "Wrapping",
    "complete",
    "describe",
    "error_text",
    "mask_text",
    "objection",
    "prompt_for",
    "rejection_text",
    "report_usage",
    "stored_form",
    "validator",
]
