"""The control layer between an AI agent and its tools.

These names, and the modules whose names have no underscore, are all that is public. Each is
imported on first use, so that a hook process pays only for what it needs.
"""

__version__ = "0.1.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._api.check import Check as Check
    from sayso._api.guard import Guard as Guard
    from sayso._api.session import AsyncSession as AsyncSession
    from sayso._api.session import Session as Session
    from sayso._api.store import Store as Store
    from sayso._controls.limits.intent import current_intent as current_intent
    from sayso._controls.limits.metering import report_usage as report_usage
    from sayso._controls.retry import idempotency_key as idempotency_key
    from sayso._controls.secrets.credentials import inject_credential as inject_credential
    from sayso._controls.secrets.result_fields import SecretField as SecretField
    from sayso._model.billable import Billable as Billable
    from sayso._model.billable import Intent as Intent
    from sayso._model.call import Call as Call
    from sayso._model.call import Scope as Scope
    from sayso._model.decision import Decision as Decision
    from sayso._model.decision import Rule as Rule
    from sayso._model.errors import ApprovalRequired as ApprovalRequired
    from sayso._model.errors import BudgetExceeded as BudgetExceeded
    from sayso._model.errors import CheckFailed as CheckFailed
    from sayso._model.errors import Denied as Denied
    from sayso._model.errors import Halted as Halted
    from sayso._model.errors import InDoubt as InDoubt
    from sayso._model.errors import InputError as InputError
    from sayso._model.errors import NotAllowed as NotAllowed
    from sayso._model.errors import PolicyError as PolicyError
    from sayso._model.errors import RateLimited as RateLimited
    from sayso._model.errors import Refused as Refused
    from sayso._model.errors import SaysoError as SaysoError
    from sayso._model.errors import StoreError as StoreError
    from sayso._model.event import Event as Event
    from sayso._model.references import secret as secret
    from sayso._model.retry import Retry as Retry
    from sayso._model.usage import Usage as Usage
    from sayso._store.calls import RecordedCall as RecordedCall
    from sayso._store.corrections import Correction as Correction
    from sayso._store.requests import Request as Request
    from sayso._store.sessions import RecordedSession as RecordedSession

_HOMES = {
    "ApprovalRequired": "_model.errors",
    "AsyncSession": "_api.session",
    "Billable": "_model.billable",
    "BudgetExceeded": "_model.errors",
    "Call": "_model.call",
    "Check": "_api.check",
    "CheckFailed": "_model.errors",
    "Correction": "_store.corrections",
    "Decision": "_model.decision",
    "Denied": "_model.errors",
    "Event": "_model.event",
    "Guard": "_api.guard",
    "Halted": "_model.errors",
    "InDoubt": "_model.errors",
    "InputError": "_model.errors",
    "Intent": "_model.billable",
    "NotAllowed": "_model.errors",
    "PolicyError": "_model.errors",
    "RateLimited": "_model.errors",
    "RecordedCall": "_store.calls",
    "RecordedSession": "_store.sessions",
    "Refused": "_model.errors",
    "Request": "_store.requests",
    "Retry": "_model.retry",
    "Rule": "_model.decision",
    "SaysoError": "_model.errors",
    "Scope": "_model.call",
    "SecretField": "_controls.secrets.result_fields",
    "Session": "_api.session",
    "Store": "_api.store",
    "StoreError": "_model.errors",
    "Usage": "_model.usage",
    "current_intent": "_controls.limits.intent",
    "idempotency_key": "_controls.retry",
    "inject_credential": "_controls.secrets.credentials",
    "report_usage": "_controls.limits.metering",
    "secret": "_model.references",
}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'sayso' has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(f"sayso.{_HOMES[name]}", fromlist=[name]), name)
        return value

    def __dir__():
        return __all__
