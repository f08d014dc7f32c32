"""How screens call operations: off the screen's thread, with any failure put into words."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable
from functools import wraps
from importlib import import_module
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from textual.dom import DOMNode

from console.wording import plain
from core.errors import explain

Owner = TypeVar("Owner", bound=DOMNode)
Arguments = ParamSpec("Arguments")


ACTIONS = "actions"
LONGEST_COMPLAINT = 400


def in_background(
    node: DOMNode, work: Callable[[], Awaitable[object]], group: str, latest: bool = False
) -> None:
    """With `latest`, this takes the place of the group's unfinished work. That is only for reading."""
    node.run_worker(cast(Any, work), group=group, exclusive=latest)


async def load_engine() -> None:
    """The console opens without the table engine. Call this before importing a screen that needs it."""
    await to_thread(import_module, "core.operations.authoring.drafts")


def tell(node: DOMNode, news: str) -> None:
    node.app.clear_notifications()
    node.app.notify(plain(news), markup=False)


def complain(node: DOMNode, error: Exception) -> None:
    problem = explain(error)
    words = plain(f"{problem.message[:LONGEST_COMPLAINT]}\n{problem.hint}".strip())
    node.app.notify(words, title="Not done", severity="error", timeout=10, markup=False)


def background_action(
    action: Callable[Concatenate[Owner, Arguments], Awaitable[None]],
) -> Callable[Concatenate[Owner, Arguments], None]:
    """Let an action wait for dialogs and operations while the screen goes on.

    The work belongs to the app, so a change that has begun is reported even if its screen is closed.
    """

    @wraps(action)
    def start(owner: Owner, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        async def guarded() -> None:
            try:
                await action(owner, *args, **kwargs)
            except Exception as error:
                complain(owner, error)

        in_background(owner.app, guarded, ACTIONS)

    return start
