"""The gateway of a hook, which the daemon may keep open from one call to the next."""

from __future__ import annotations

import os
from contextlib import suppress

from sayso._call.settings import Approver, Listener, Settings
from sayso._controls import notices
from sayso._gateway.gateway import Gateway
from sayso._model.digest import digest
from sayso._policy import layers, sources
from sayso._policy.cache import load_cached, with_cache
from sayso._policy.policy import Policy
from sayso._policy.tables import secret_values
from sayso._policy.watch import load_finished
from sayso._store.connect import connect
from sayso._text.saving import save_cache


def has_managed_policy() -> bool:
    """Whether an administrator has set a policy, which no hook may then leave out."""
    return layers.has_managed()


class ResidentGateway(Gateway):
    """Behaves as a new process would for each call. So it keeps no last good policy: a broken one raises.

    With `layered`, `path` is the folder that the agent was started in. Otherwise it is the policy's file.
    """

    def __init__(
        self,
        path: str,
        store: str | None,
        approver: Approver,
        wait: float,
        *,
        layered: bool = False,
        listeners: tuple[Listener, ...] = (),
    ) -> None:
        super().__init__(Settings(self._load, connect(store), approver, wait, listeners=listeners))
        self._path = os.path.abspath(path)
        self._layered = layered
        self._found: layers.Found | None = None
        self._policy: Policy | None = None

    def _load(self, fresh: bool) -> Policy:
        if fresh or self._policy is None:
            self._policy = load_finished(self._load_now, lambda path: os.path.exists(self._note_of(path)))
        return self._policy

    def _load_now(self) -> Policy:
        folder = self.settings.database.folder
        if not self._layered:
            return load_cached(self._path, folder)
        self._found = layers.find(self._path)
        return with_cache(layers.compile_layers(self._found), folder)

    def _note_of(self, source: str) -> str:
        """The empty file that tells later hooks that a file of the policy has had text."""
        return os.path.join(self.settings.database.folder, f"had-text-{digest(os.fsencode(source))[:32]}")

    def before_call(self) -> None:
        """Read the policy's secrets again, since a secret's file may have changed."""
        if self._policy is not None:
            secret_values.learn(self._policy.secrets, self._policy.root)

    def after_call(self) -> None:
        """Wait for notices, and leave the store whole in its one file, as the process may now end."""
        notices.finish()
        for source in self._policy.sources if self._policy else ():
            if not os.path.exists(note := self._note_of(source)) and not sources.is_blank(source):
                save_cache(note, b"")
        # The reply stands whatever happens here, and a later call will tidy up.
        with suppress(Exception):
            self.settings.database.leave()

    def is_out_of_date(self) -> bool:
        """Whether the policy was edited, or a layer has come or gone, since the last call."""
        if (policy := self._policy) is None:
            return False
        if policy.layers and layers.find(self._path) != self._found:
            return True
        return not sources.unchanged(policy.sources | (policy.layers.drafts if policy.layers else {}))
