"""Whether a money budget can price the model of a coding agent. Only Claude Code's usage can be read."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from sayso._controls.limits.observed import limits_on_the_model
from sayso._controls.limits.standing import standing
from sayso._hosts.claude_code.transcripts import usual_folder
from sayso._hosts.host import Host
from sayso._hosts.settings_file import read_settings
from sayso._metering import prices, transcript
from sayso._model.errors import InputError, SaysoError
from sayso._policy.policy import Policy
from sayso._store.connect import connect


def examine(host: Host, policy: Policy, store: str | None, project: Path) -> tuple[list[str], list[str]]:
    """Return the problems and the warnings about models that a money limit can't price."""
    limit = next((it for it in limits_on_the_model(policy) if it.unit.quantity == "usd"), None)
    if limit is None or not host.metering.model_usage:
        return [], []
    where = f"{limit.origin}: the limit of {limit.name}"
    models = {*_configured(host, project), *_last_used(project), *_owed(policy, store)}
    if not models and not prices.own_price("claude-", policy):
        return [], [
            f"{where} refuses every call if the model has no price, and {host.title} hasn't run here yet."
            ' After its first reply, run `sayso doctor` again; or add [price."claude-*"] to the policy'
        ]
    unpriced = sorted(model for model in models if not prices.price_of(model, policy))
    return [f"{where} can't be kept, because {prices.unpriced(model)}" for model in unpriced], []


def _configured(host: Host, project: Path) -> list[str]:
    """The model that the environment or the settings choose, unless it is an alias such as "opus"."""
    chosen = os.environ.get("ANTHROPIC_MODEL")
    for path in reversed(host.settings_files(project)):
        with suppress(InputError):
            chosen = chosen or read_settings(host, path).get("model")
    return [chosen.removesuffix("[1m]")] if isinstance(chosen, str) and "-" in chosen else []


def _last_used(project: Path) -> list[str]:
    """The models in the project's latest session that has any."""
    with suppress(OSError):
        for path in sorted(Path(usual_folder(project)).glob("*.jsonl"), key=os.path.getmtime, reverse=True):
            readings = [message.reading for message in transcript.read(str(path), {})[0].values()]
            if models := [spend.model or "" for it in readings if it.stated for spend in it.spends()]:
                return models
    return []


def _owed(policy: Policy, store: str | None) -> list[str]:
    """The models whose recorded usage no limit has been able to price."""
    database = connect(store)
    # The check of the store reports its faults.
    with suppress(SaysoError):
        if database.exists():
            return [model for row in database.read(standing, policy) for model in row.unpriced]
    return []
