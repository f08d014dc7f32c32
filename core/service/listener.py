"""A thread that keeps one source connected. What stands in its way is noted in the inbox, and fails the next run."""

import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from core.connections.caller import Caller
from core.connections.failures import Obstacle, obstacle_of
from core.errors import explain
from core.progress.inbox import FAILURE, Inbox, InboxFull
from core.secrets.scrubber import Scrubber
from core.service.error_log import ErrorLog
from core.workspace import Workspace

if TYPE_CHECKING:
    from core.intake.pushed_source import PushedSource

BLIP_SECONDS = 10
"""A broker that is back this soon fails no run."""
RETRY_SECONDS = 1
LONGEST_RETRY_SECONDS = 10
REFUSED_RETRY_SECONDS = 300
"""Unless a secret changes. Many refusals in a row can lock an account."""


class Listener:
    def __init__(self, workspace: Workspace, source: "PushedSource", folder: Path, inbox: Inbox) -> None:
        self.source, self._workspace, self._inbox = source, workspace, inbox
        self._stopped, self._scrub = threading.Event(), Scrubber()
        self._secrets: dict[str, str] = {}
        self._caller = Caller(
            self._secret,
            lambda seconds, why: workspace.clock.sleep(seconds),
            self._scrub.add,
            workspace.clock,
            path=lambda written: folder / Path(written).expanduser(),
        )
        self._connected_at = float("-inf")
        self._is_connected, self._failures = False, 0
        self._thread = threading.Thread(target=self._run, name="listener", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()

    def join(self) -> None:
        """One that is still connecting has nothing to finish."""
        self._thread.join(2)

    def _run(self) -> None:
        errors = ErrorLog()
        while not self._stopped.is_set():
            with errors.log_once(), self._inbox.listening() as is_free:
                while is_free and not self._stopped.is_set():
                    self._attempt()
            self._stopped.wait(RETRY_SECONDS)

    def _attempt(self) -> None:
        self._is_connected = False
        try:
            self.source.listen(self._inbox, self._caller, self._goes_on)
        except InboxFull:
            self._stopped.wait(RETRY_SECONDS)
        except Exception as error:
            failure, scrub = explain(error), self._scrub
            self._failures += 1
            if time.monotonic() - self._connected_at > BLIP_SECONDS:
                note = {"message": scrub(failure.message), "hint": failure.hint, "cause": failure.cause}
                self._inbox.save_note(FAILURE, note)
            if obstacle_of(error) is Obstacle.REFUSED_LOGIN:
                self._await_new_secret()
            else:
                self._stopped.wait(min(RETRY_SECONDS * self._failures, LONGEST_RETRY_SECONDS))

    def _goes_on(self, quiet_seconds: float) -> bool:
        if not self._is_connected:
            self._is_connected, self._failures = True, 0
            self._inbox.save_note(FAILURE, {})
        self._connected_at = time.monotonic()
        return not self._stopped.is_set()

    def _await_new_secret(self) -> None:
        refused = dict(self._secrets)
        deadline = time.monotonic() + min(LONGEST_RETRY_SECONDS * self._failures, REFUSED_RETRY_SECONDS)
        while not self._stopped.wait(RETRY_SECONDS) and time.monotonic() < deadline:
            if any(self._secret(name) != value for name, value in refused.items()):
                return

    def _secret(self, name: str) -> str:
        from core.secrets import vault  # A source without secrets need not load the cipher.

        self._secrets[name] = vault.reveal(self._workspace, name)
        self._scrub.add(self._secrets[name])
        return self._secrets[name]
