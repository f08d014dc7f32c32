"""A line to type in, and the one under a list or a log where a search is typed."""

from asyncio import to_thread
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from textual import events
from textual.binding import Binding
from textual.suggester import Suggester
from textual.widget import Widget
from textual.widgets import Input

from console.wording import one_line


class Entry(Input):
    def __init__(self, value: str = "", placeholder: str = "", password: bool = False) -> None:
        super().__init__(
            one_line(value), one_line(placeholder), password=password, compact=True, select_on_focus=False
        )
        self.cursor_blink = False

    def on_paste(self, event: events.Paste) -> None:
        # Input keeps only the first line of a paste, which would cut a private key short unseen.
        event.prevent_default().stop()
        pasted = event.text.replace("\r\n", "\n").replace("\r", "\n").strip("\n")
        self.replace(pasted if self.password else one_line(pasted), *self.selection)


class Completion(Suggester):
    """Completes the last name of a list. `names` gives those that might go on from its start."""

    def __init__(self, names: Callable[[str], Iterable[str]]) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._names = names

    async def get_suggestion(self, value: str) -> str | None:
        start = value.rpartition(",")[2].lstrip()
        if start:
            for name in await to_thread(self._names, start):
                if name.startswith(start):
                    return value + one_line(name.removeprefix(start))
        return None


def local_paths(start: str) -> list[str]:
    """A folder that is typed whole is not completed, as it may well be the answer."""
    with suppress(OSError, RuntimeError, ValueError):
        path = Path(start).expanduser()
        if not path.is_dir():
            names = sorted(each.name for each in path.parent.iterdir() if each.name.startswith(path.name))
            return [start + name.removeprefix(path.name) for name in names]
    return []


def matches(query: str, text: str) -> bool:
    """Whether the text holds every word of the query, and none that starts with `!`."""
    text = text.casefold()
    return all(
        word[1:] not in text if word.startswith("!") else word in text
        for word in query.casefold().split()
        if word != "!"
    )


class SearchBox(Entry):
    """Hidden until it is opened. Enter keeps the search and goes back to what is searched."""

    BINDINGS = [Binding("up,down", "submit", show=False)]

    def __init__(self, searched: Widget, placeholder: str) -> None:
        super().__init__(placeholder=placeholder)
        self._searched = searched
        self.display = False

    def open(self) -> None:
        self.display = True
        # At once, not after the next message: the keys that follow are text, however fast they come.
        self.screen.set_focus(self)

    def close(self) -> None:
        self.value = ""
        self._leave()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._leave()

    def _leave(self) -> None:
        self.screen.set_focus(self._searched)
        self.display = bool(self.value)
