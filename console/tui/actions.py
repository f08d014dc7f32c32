"""Every action and its keys. The footer, the help, the palette and the key reference all read this list."""

from dataclasses import dataclass, replace
from typing import Any

from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.keys import key_to_character
from textual.screen import Screen

GROUPS: dict[str, list[Binding]] = {}
"""The actions by where they work, in the order of the footer and the help."""

_KEY_NAMES = {"slash": "/", "plus": "+", "minus": "-", "escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn"}
_ARROWS = {"up": "↑", "down": "↓", "left": "←", "right": "→"}


def _group(title: str, *bindings: Binding) -> list[BindingType]:
    GROUPS[title] = [replace(binding, id=f"{title}: {binding.action}") for binding in bindings]
    return list(GROUPS[title])


def _main(keys: str, action: str, label: str, meaning: str, priority: bool = False) -> Binding:
    """An action that the footer shows, if there is room."""
    return Binding(keys, action, label, tooltip=meaning, priority=priority)


def _more(keys: str, action: str, label: str, meaning: str) -> Binding:
    return Binding(keys, action, label, tooltip=meaning, show=False)


PIPELINES = _group(
    "Pipelines",
    _main("enter", "get_started", "Get started", "Set the time zone, and make and run a first pipeline"),
    _main("r", "run", "Run", "Run the selected or marked pipelines now"),
    _main("p", "pause", "Pause", "Pause the pipelines, or resume paused ones"),
    _main("l", "latest_run", "Last run", "Open the latest run, with its log"),
    _main("w", "why", "Why", "Explain the status, with exact times"),
    _main("e", "edit", "Edit", "Edit the settings and steps"),
    _main("a,n", "new", "New", "Make a pipeline from files, a vendor, a connection or a template"),
    _more("A", "accept", "Accept", "Run, and publish even far fewer rows or values than expected"),
    _more("u", "pause_until", "Pause until", "Pause the pipelines until a time"),
    _more("X", "stop", "Stop", "Stop the pipelines' queued and running runs"),
    _more("t", "dry_run", "Dry run", "Try the pipeline on real rows, and write nothing"),
    _more("P", "plan", "Plan", "Say which items the next run would process, and why"),
    _more("b", "backfill", "Backfill", "Fetch a past window again"),
    _more("R", "resync", "Resync", "Fetch the resync window again, up to now"),
    _more("h", "history", "History", "See what is kept and how far each target is, and replay it"),
    _more("x", "rejects", "Rejects", "See, retry or dismiss the rows set aside"),
    _more("m", "dismiss_problem", "Dismiss", "Dismiss a problem that you have dealt with"),
    _more("s", "state", "State", "See, rewind or clear what the pipeline remembers"),
    _more("E", "edit_as_text", "Edit as text", "Open the whole pipeline in $EDITOR"),
    _more("d", "duplicate", "Duplicate", "Copy the pipeline under a new name"),
    _more("v", "versions", "Versions", "See the saved versions, and go back to one"),
    _more("D", "delete", "Delete", "Delete the pipeline with its runs and state"),
    _more("y", "export", "Export", "Copy or save the pipeline as YAML"),
    _more("c", "code", "Run from code", "Show how to start it with curl, Python or Node.js"),
    _more("exclamation_mark", "problems_only", "Problems only", "Hide or show the pipelines that are well"),
)
RUNS = _group(
    "Runs",
    _main("r", "run", "Run again", "Run this run's pipeline now"),
    _main("e", "edit", "Edit", "Edit the pipeline's settings and steps"),
    _main("X", "stop", "Stop", "Stop the run"),
    _more("d", "duplicate", "Duplicate", "Copy the pipeline under a new name"),
    _main("exclamation_mark", "failures_only", "Failures", "Hide or show the runs that did not fail"),
)
RUN = _group(
    "A run",
    _main("c", "chart", "Chart", "Draw the pipeline's readings"),
    _main("t", "trace", "Trace", "Follow the selected row from its source"),
    _main("r", "run", "Run again", "Run the pipeline now, and watch that run"),
    _main("A", "accept", "Accept", "Run again, and publish even far fewer rows or values than expected"),
    _main("e", "edit_step", "Edit step", "Open the selected step in the editor"),
    _main("X", "stop", "Stop", "Stop the run"),
    _main("slash", "search", "Search", "Find text in the log, or among the step's rows"),
    _main("F", "fresh", "Fresh", "Repeat the dry run, and use no saved web page"),
    _main("i", "items", "Item logs", "Read what a block printed for each item"),
    _more("y", "export", "Copy log", "Copy or save the log"),
)
STEP_ROWS = _group(
    "A step's rows",
    _main("a", "add_entry", "Add entry", "Add the selected miss to the lookup's dictionary"),
    _main("w", "write", "Write", "Write these rows to a file"),
    _more("escape", "clear", "Clear", "Clear the search"),
)
LOG = _group(
    "A log",
    _main("n", "match(1)", "Next", "Go to the next match"),
    _more("N", "match(-1)", "Previous", "Go to the previous match"),
    _main("f", "follow", "Follow", "Keep the newest line in view, or stop doing so"),
    _more("L", "level", "Level", "Show more or fewer levels"),
    _more("escape", "clear", "Clear", "Clear the search"),
)
REJECTS = _group(
    "Rejects",
    _main("r", "retry", "Retry", "Send the rejects through the pipeline again"),
    _main("s", "shift", "Shift time", "Retry the rows of a wrong clock, moved to their true time"),
    _main("D", "dismiss_all", "Dismiss", "Forget the rejects"),
)
HISTORY = _group(
    "History",
    _main("r", "replay", "Replay", "Give the history to the targets again, through today's steps"),
    _main("R", "reread", "Reread", "Read again all that the sources still have"),
    _main("a", "offers", "Answer offer", "Choose what an edit does to old rows"),
    _main("D", "forget", "Erase", "Erase rows from the history for good"),
)
EDITOR = _group(
    "The editor",
    _main("ctrl+s", "save", "Save", "Check the draft and save it"),
    _main("P,ctrl+n", "preview", "Preview", "Run the draft on real rows, and write nothing"),
    _more("E,ctrl+o", "edit_as_text", "Edit as text", "Open the whole draft in $EDITOR"),
)
STEPS = _group(
    "Steps",
    _main("a", "add", "Add", "Add a step or a block after the selected one"),
    _main("i", "wire", "Inputs", "Choose the steps that this one reads"),
    _main("b", "browse", "Browse", "Pick a table, a remote file or devices from a connection"),
    _main("D", "remove", "Remove", "Remove the step, and join its neighbours"),
    _more("K", "shift(-1)", "Move up", "Move the step earlier"),
    _more("J", "shift(1)", "Move down", "Move the step later"),
    _more("y", "export", "Copy step", "Copy or save the step as YAML"),
    _main("v", "paste", "Paste", "Paste steps written in YAML or JSON"),
    _main("ctrl+g", "choose_offer", "Records", "Choose the repeating element from the sample"),
    _main("escape", "leave_form", "To the steps", "Go from a step's form back to the graph"),
)
DRAFT_SECRETS = _group("A pipeline's secrets", _main("e", "replace", "Set", "Enter a value for the secret"))
STATE = _group(
    "State",
    _main("r", "rewind", "Rewind", "Move the positions back, so that readings are fetched again"),
    _main(
        "d", "destination", "Destination", "Adopt a platform's sensor for a series, or say that there is none"
    ),
    _main("C", "clear", "Clear", "Forget what the pipeline remembers"),
    _main("u", "undo", "Undo", "Take back the last change made by hand"),
)
SENSORS = _group(
    "Sensors",
    _main("a", "acknowledge", "Acknowledge", "Acknowledge the sensor's alarms, with a note"),
    _main("A", "alarms", "Alarms", "List the alarms"),
    _main("w", "window", "Window", "Show a longer or shorter time"),
    _main("e", "register", "Register", "Check or draft the register, with a trial value for each row"),
    _main("m", "report", "Report", "See how complete a month's readings are, and save that"),
    _more("slash", "filter", "Filter", "Narrow the list of sensors, from any pane"),
    _more("b", "backfill", "Backfill gap", "Fetch the selected gap again"),
    _more("R", "retire", "Retire", "Stop expecting readings from the logger or sensor, or expect them again"),
)
CHART = _group(
    "A chart",
    _main("left,h", "step(-1)", "Earlier", "Move the cursor back"),
    _more("right,l", "step(1)", "Later", "Move the cursor on"),
    _more("shift+left,H", "leap(-1)", "Leap back", "Move the cursor further back"),
    _more("shift+right,L", "leap(1)", "Leap on", "Move the cursor further on"),
    _more("pageup,comma", "pan(-1)", "Pan back", "Show an earlier time"),
    _more("pagedown,full_stop", "pan(1)", "Pan on", "Show a later time"),
    _main("plus,equals_sign", "scale(-1)", "In", "Show a shorter time"),
    _main("minus", "scale(1)", "Out", "Show a longer time"),
    _more("G,end", "latest", "Latest", "Go to the latest reading"),
    _main("r", "raw", "Raw", "Switch between raw and calibrated"),
    _main("o", "overlay", "Overlay", "Draw a second sensor, or take it away"),
    _more("space", "mark", "Mark", "Mark one end of a period to flag"),
    _main("f", "flag", "Flag", "Flag the readings from the mark to the cursor, with a note"),
    _more("u", "unflag", "Unflag", "Remove a flag that was set by hand"),
)
ALARMS = _group(
    "Alarms",
    _main("a", "acknowledge", "Acknowledge", "Acknowledge the selected or marked alarms, with a note"),
    _main("p", "past", "Past", "Hide or show the alarms that are over"),
)
REGISTER = _group(
    "A register",
    _main("d", "draft", "Draft", "Write a row for each channel that the register lacks"),
    _main("t", "try", "Try", "Work out the row's value from a raw reading that you type"),
)
REPORT = _group("A report", _main("s", "save", "Save", "Write the report as CSV or as a workbook"))
INCIDENTS = _group(
    "Incidents",
    _main("e", "replace_secret", "New key", "Enter a new value for the secret that was refused"),
    _main("r", "rerun", "Rerun all", "Run every pipeline that failed for this cause"),
    _main("a,m", "mute", "Acknowledge", "Hold this incident's alerts for a while, under your name"),
    _main("c", "connection", "Connection", "Go to the connection whose login is refused"),
    _main("t", "timeline", "Timeline", "Read, copy or save what happened and when"),
)
CONNECTIONS = _group(
    "Connections, secrets and API keys",
    _main("a", "add", "Add", "Add a connection or a secret, or make an API key"),
    _main("e", "replace", "Replace key", "Enter a new value for the secret, and test it"),
    _main("t", "test", "Test", "Log in to the server, and change nothing"),
    _main("h,p", "hold", "Hold", "Keep all pipelines away from the server for a time, or release it"),
    _main("E", "edit", "Edit", "Change the connection's settings"),
    _main("D", "delete", "Delete", "Remove the connection or the secret, or revoke the key"),
    _more("b", "browse", "Browse", "List the server's tables, files or devices"),
    _more("y", "export", "Export", "Copy or save the connection as YAML"),
)
DATA = _group(
    "Datasets, projects and blocks",
    _main("a", "add", "Add", "Add files to a dataset, or register a block"),
    _main("y", "copy_step", "Copy as step", "Copy or save the block as a pipeline step"),
    _main("x", "export", "Export", "Write the project's files to a folder"),
    _main("r", "run_block", "Run", "Run the block by itself, on a file or a filter"),
    _main("D", "remove", "Remove", "Remove the dataset or the project, or forget the block"),
)
ITEMS = _group(
    "A dataset",
    _main("f", "query", "Filter items", "Choose items with a filter expression"),
    _main(
        "exclamation_mark", "failures", "Failures", "Hide or show the items that did not fail the checklist"
    ),
    _main("D", "remove", "Remove", "Take out items, and all that came from them"),
    _main("u", "restore", "Restore", "Let pipelines add a removed item again"),
)
PROJECT = _group(
    "A project",
    _main("f", "query", "Find", "Choose samples by label, split, group or item"),
    _main("s", "snapshot", "Snapshot", "Freeze the project under a tag"),
    _main("v", "diff", "Diff", "Say what has changed since the snapshot"),
    _main("x", "export", "Export", "Write the project or the snapshot to a folder"),
    _main("D", "remove", "Remove", "Take out items, or remove the snapshot"),
    _main("u", "restore", "Restore", "Let pipelines add the removed item again"),
)
BLOCK_RUN = _group(
    "A block's run",
    _main("X", "stop", "Stop", "End the block and all that it started"),
    _main(
        "y", "copy_step", "Copy as step", "Copy or save the block, with these settings, as a pipeline step"
    ),
)
SETTINGS = _group(
    "Settings, the outbox, recipients and workers",
    _main("e", "change", "Change", "Give the setting another value"),
    _main("r", "retry", "Retry all", "Try now to send every notice that waits"),
    _main("a", "add", "Add", "Give a mail address an id for the API"),
    _main("D", "remove", "Remove", "Give up on the notices, or remove the recipient"),
    _main("b", "back_up", "Back up", "Save the whole workspace in one file"),
    _main("t", "try_notices", "Test notices", "Send a test along the routes that alerts take"),
)
CONFIRMING = _group(
    "A question", _main("y", "yes", "Yes", "Go ahead"), _main("n", "close", "No", "Do nothing")
)
ASKING = _group("A form", _main("enter,ctrl+s", "submit", "OK", "Go ahead with these values", priority=True))
PICKING = _group("A choice", _main("enter", "pick", "Choose", "Take the selected line", priority=True))
COPYING = _group(
    "Text to keep",
    _main("y", "copy", "Copy", "Copy it to the clipboard"),
    _main("s", "save", "Save to a file", "Write it to a file"),
)
DIALOGS = _group("A dialog", _main("escape,ctrl+c", "close", "Close", "Close it and change nothing"))
TABS = _group(
    "Tabs",
    _main("right_square_bracket,ctrl+t", "turn_tab(1)", "Next tab", "Show the next tab"),
    _more("left_square_bracket", "turn_tab(-1)", "Previous tab", "Show the previous tab"),
)
LISTS = _group(
    "Lists",
    _main("slash", "filter", "Filter", "Narrow the list as you type; !word leaves out"),
    _main("space", "mark", "Mark", "Mark the row, to act on several at once"),
    _more("asterisk", "mark_all", "Mark all", "Mark or unmark every row shown"),
    _main("o", "order", "Order", "Order by the next column"),
    _more("escape", "clear", "Clear", "Clear the filter, then the marks"),
)
MOVING = _group(
    "Tables",
    _more("enter", "choose", "Open", "Open the selected row"),
    _more("down,j", "move(1)", "Down", "Go to the next row"),
    _more("up,k", "move(-1)", "Up", "Go to the previous row"),
    _more("pagedown", "page(1)", "Page down", "Go down a page"),
    _more("pageup", "page(-1)", "Page up", "Go up a page"),
    _more("g,home", "first", "Top", "Go to the first row"),
    _more("G,end", "last", "Bottom", "Go to the last row"),
    _more("right", "sideways(1)", "Right", "Scroll a wide table right"),
    _more("left", "sideways(-1)", "Left", "Scroll a wide table left"),
)
VIEWS = ("pipelines", "runs", "sensors", "incidents", "connections", "data", "settings", "activity")
EVERYWHERE = _group(
    "Everywhere",
    _main("escape", "back", "Back", "Go back"),
    _main("colon,ctrl+p", "app.palette", "Commands", "Search the actions and pipelines by name"),
    _main("question_mark,f1", "app.help", "Help", "List the keys that work here"),
    *(
        _more(str(number), f"go('{view}')", view.title(), f"Go to {view.title()}")
        for number, view in enumerate(VIEWS, 1)
    ),
    _more("tab", "app.focus_next", "Next pane", "Go to the next pane or field"),
    _more("z", "zoom", "Zoom", "Fill the screen with this pane, or shrink it again"),
    _more("T", "app.turn_theme", "Theme", "Switch between dark and light"),
    _more("ctrl+r", "start_service", "Start service", "Start the service in the background"),
    _more("q,ctrl+q,ctrl+c", "app.leave", "Quit", "Close the console; pipelines keep running"),
)


@dataclass(frozen=True)
class AvailableAction:
    """An action that works just now, and the key for it."""

    group: str
    binding: Binding
    key: str
    node: DOMNode


def key_name(key: str) -> str:
    character = key_to_character(key)
    if character and character.isprintable() and character != " ":
        return character
    return _ARROWS.get(key) or _KEY_NAMES.get(key) or key.title()


def available(screen: Screen[Any]) -> list[AvailableAction]:
    """Keys that a text field takes as typing are left out, and an action's other key is offered."""
    active = {(key, found.binding.id): found.node for key, found in screen.active_bindings.items()}
    offers = []
    for group, bindings in GROUPS.items():
        for binding in bindings:
            if key := next((key for key in binding.key.split(",") if (key, binding.id) in active), None):
                offers.append(AvailableAction(group, binding, key_name(key), active[key, binding.id]))
    return offers
