"""What reaching a server needs from whoever does it: a step, a test or a notice."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from core.clock import Clock
from core.connections.gate import Gate
from core.errors import PipedeckError
from core.templates import SECRET


@dataclass(frozen=True)
class Caller:
    secret: Callable[[str], str]
    wait: Callable[[float, str], None]
    """Sleeps for some seconds. The reason is empty for a routine pause, and is otherwise worth showing."""
    hide: Callable[[str], None]
    """Keeps a value out of all output."""
    clock: Clock = field(default_factory=Clock)
    named: Callable[[], Collection[Any]] = frozenset
    """The web origins that the pipeline names in other places."""
    path: Callable[[str], Path] = Path
    gate: Gate = field(default_factory=Gate)
    show: Callable[[str], None] | None = None
    """In a preview, takes lines on what was asked and answered."""

    def lookup(self, name: str) -> str:
        """What `{{ name }}` means in a setting that may hold only secrets."""
        if name.startswith(SECRET):
            return self.secret(name.removeprefix(SECRET))
        raise PipedeckError(f"{{{{ {name} }}}} has no value here.", "Only secrets can be used here.")
