"""Commands on named connections."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from console.cli.hidden import read_hidden
from console.cli.options import Json, Until, Yes, confirm, workspace_of
from console.cli.output import Styled, badge, faint, print_fields, print_json, print_table, say, strong
from console.cli.saved import print_saved_connections
from core.errors import PipedeckError, RequestError
from core.words import counted, listed

if TYPE_CHECKING:
    from core.operations.connections.reaching import Verdict
    from core.workspace import Workspace

commands = typer.Typer()
connection = typer.Typer()
commands.add_typer(
    connection, name="connection", help="Enter a server once, test it, and hold it.", no_args_is_help=True
)

Name = Annotated[str, typer.Argument(metavar="NAME", help="Steps use it as `connection: NAME`.")]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="A setting, such as rate=5 or auth.basic.user=ops. May be repeated.",
    ),
]
Asked = Annotated[
    list[str] | None,
    typer.Option(
        "--ask", metavar="KEY", help="A setting to type at a hidden prompt or pipe in, such as auth.bearer."
    ),
]
TestFirst = Annotated[bool, typer.Option("--test", help="Save it only if it passes a test.")]


@connection.command()
def add(
    context: typer.Context,
    name: Name,
    url: Annotated[
        str, typer.Argument(metavar="URL", help="Such as https://…, postgresql://…, sftp://… or s3://…")
    ],
    settings: Settings = None,
    asked: Asked = None,
    test_first: TestFirst = False,
    as_json: Json = False,
) -> None:
    """Add a connection. Passwords and keys in it become secrets."""
    from core.operations.connections.editing import new_connection, with_settings

    workspace = workspace_of(context)
    document = with_settings(new_connection(workspace, name, url), _changes(settings, asked))
    _save(workspace, document, test_first, as_json)


@connection.command()
def edit(
    context: typer.Context,
    name: Name,
    url: Annotated[str | None, typer.Argument(metavar="[URL]", help="A new address.")] = None,
    settings: Settings = None,
    asked: Asked = None,
    unset: Annotated[list[str] | None, typer.Option(metavar="KEY", help="A setting to take out.")] = None,
    test_first: TestFirst = False,
    as_json: Json = False,
) -> None:
    """Change a connection: with these options, or else in $VISUAL or $EDITOR."""
    from core.operations.connections.editing import edited_as_text, export_connection, with_settings

    workspace = workspace_of(context)
    saved = export_connection(workspace, name)
    changes = _changes(settings, asked) | ({"url": url} if url else {})
    document = (
        with_settings(saved, changes, unset or []) if changes or unset else edited_as_text(workspace, saved)
    )
    if document.get("connection") != saved["connection"]:
        raise RequestError("A connection keeps its name.", "Add one under the new name, and remove this one.")
    _save(workspace, document, test_first, as_json)


@connection.command("list")
def list_all(context: typer.Context, as_json: Json = False) -> None:
    """List connections, with the state and the users of each."""
    from core.operations.connections.listing import list_connections

    found = list_connections(workspace_of(context))
    if as_json:
        return print_json(found)
    rows = [(each.name, each.kind, badge(each.state), listed(each.used_by, 3) or None) for each in found]
    empty = "There is no connection yet. Add one with `pipedeck connection add NAME URL`."
    return print_table(["CONNECTION", "KIND", "STATE", "USED BY"], rows, empty)


@connection.command()
def show(context: typer.Context, name: Name, as_json: Json = False) -> None:
    """Show a connection's state, limits, secrets and users."""
    from core.operations.connections.listing import get_connection

    found = get_connection(workspace_of(context), name)
    if as_json:
        return print_json(found)
    say(strong(found.name), badge(found.state), found.reason)
    fields = {
        "Address": found.url,
        "Note": found.description,
        "Rate": found.rate and f"{found.rate:.3g} a second",
        "Parallel": found.parallel and str(found.parallel),
        "Expires": found.expires,
        "Secrets": ", ".join(found.secrets),
        "Used by": ", ".join(found.used_by),
    }
    return print_fields(fields)


@connection.command()
def export(
    context: typer.Context,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all.")] = None,
    as_json: Json = False,
) -> None:
    """Print connections as YAML, for `apply`. It holds no password."""
    from core.operations.authoring.documents import write_yaml
    from core.operations.connections.editing import export_connection
    from core.operations.connections.listing import list_connections

    workspace = workspace_of(context)
    chosen = names or [each.name for each in list_connections(workspace)]
    documents = [export_connection(workspace, name) for name in chosen]
    if as_json:
        return print_json(documents[0] if len(names or ()) == 1 else documents)
    return typer.echo("---\n".join(map(write_yaml, documents)), nl=False)


@connection.command()
def remove(context: typer.Context, name: Name, yes: Yes = False) -> None:
    """Remove a connection that no pipeline uses."""
    from core.operations.connections.editing import remove_connection

    if sys.stdin.isatty():
        confirm(f"Remove the connection {name}, with the passwords that were typed into it?", yes)
    remove_connection(workspace_of(context), name)
    say("removed", strong(name))


@connection.command()
def test(
    context: typer.Context,
    name: Name,
    settings: Settings = None,
    asked: Asked = None,
    trust: Annotated[
        str | None, typer.Option(metavar="FINGERPRINT", help="Approve this key of an SFTP server.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Log in and change nothing. With --set or --ask, try those without saving them. Exits 1 if it fails.

    The failure is `unreachable`, `untrusted`, `refused_login` or `no_permission`. A test cannot tell whether
    an API would take a write. --trust never approves a key that has changed.
    """
    from core.operations.connections import editing, reaching

    workspace = workspace_of(context)
    if changes := _changes(settings, asked):
        document = editing.with_settings(editing.export_connection(workspace, name), changes)
        verdict = reaching.try_settings(workspace, document)
    else:
        verdict = reaching.try_connection(workspace, name)
        if verdict.fingerprint and _is_approved(verdict, trust, may_ask=not as_json):
            trusting = reaching.with_host_key(editing.export_connection(workspace, name), verdict.fingerprint)
            editing.save_connection(workspace, trusting)
            verdict = reaching.try_connection(workspace, name)
    if as_json:
        print_json(verdict)
    else:
        _print_verdict(name, verdict)
    raise typer.Exit(0 if verdict.ok else 1)


@connection.command()
def hold(
    context: typer.Context,
    name: Name,
    until: Until = None,
    note: Annotated[str | None, typer.Option(help="A line for whoever looks next.")] = None,
    as_json: Json = False,
) -> None:
    """Keep every pipeline away from the server. They wait, and catch up when the hold ends."""
    from core.operations.connections.holds import hold_connection
    from core.operations.moments import parse_end

    workspace = workspace_of(context)
    held = hold_connection(workspace, name, parse_end(workspace, until) if until else None, note)
    if as_json:
        return print_json(held)
    return say(strong(held.name), f"is {held.reason}. That blocks {counted(len(held.used_by), 'pipeline')}.")


@connection.command()
def release(context: typer.Context, name: Name, as_json: Json = False) -> None:
    """End a hold, or a pause that the server has asked for."""
    from core.operations.connections.holds import release_connection

    released = release_connection(workspace_of(context), name)
    return print_json(released) if as_json else say("released", strong(released.name))


@connection.command()
def browse(
    context: typer.Context,
    name: Name,
    place: Annotated[
        str, typer.Argument(metavar="[PATH]", help="A folder, or where an API lists things.")
    ] = "",
    as_json: Json = False,
) -> None:
    """List a database's tables, a server's files, or the devices of an API."""
    from core.operations.connections import reaching

    choices = reaching.browse(workspace_of(context), name, place)
    if as_json:
        return print_json([choice._asdict() for choice in choices])
    rows = [(f"{choice.value}/" if choice.is_folder else choice.value, choice.detail) for choice in choices]
    return print_table(["NAME", "DETAILS"], rows, "There is nothing there.")


def _changes(settings: list[str] | None, asked: list[str] | None) -> dict[str, Any]:
    from core.operations.connections.editing import typed_value

    changes = {}
    for setting in settings or []:
        key, sign, text = setting.partition("=")
        if not (sign and key.strip()):
            raise RequestError("--set needs a name and a value.", "Write KEY=VALUE, such as rate=5.")
        changes[key.strip()] = typed_value(key.strip(), text)
    for key in asked or []:
        changes[key] = read_hidden(key, one_line=len(asked or ()) > 1).strip("\r\n")
        if not changes[key].strip():
            raise RequestError(
                f"No value was given for {key}, so nothing was changed.", "Type it, or pipe it in."
            )
    return changes


def _save(workspace: "Workspace", document: dict[str, Any], test_first: bool, as_json: bool) -> None:
    from core.operations.connections import editing, reaching

    if test_first:
        verdict = reaching.try_settings(workspace, document)
        if verdict.fingerprint and _is_approved(verdict, None, may_ask=not as_json):
            document = reaching.with_host_key(document, verdict.fingerprint)
            verdict = reaching.try_settings(workspace, document)
        if not verdict.ok:
            raise PipedeckError(verdict.message, f"{verdict.hint} Nothing was saved.".strip())
    saved = editing.save_connection(workspace, document)
    if test_first:
        reaching.note_working(workspace, saved.name)
    if as_json:
        print_json(saved)
    else:
        print_saved_connections(saved)


def _is_approved(verdict: "Verdict", trust: str | None, may_ask: bool) -> bool:
    if trust is not None:
        if trust.strip().removeprefix("SHA256:") != str(verdict.fingerprint).removeprefix("SHA256:"):
            message = f"The server shows another key than that one: {verdict.fingerprint}."
            raise PipedeckError(message, "It was not approved. Ask the server's owner.")
        return True
    question = f"{verdict.message} Has its owner confirmed that?"
    return may_ask and sys.stdin.isatty() and typer.confirm(question, err=True)


def _print_verdict(name: str, verdict: "Verdict") -> None:
    if verdict.ok:
        say(Styled("✓", "green"), strong(name), "works.", verdict.message)
        return
    say(Styled("✗", "red"), f"{name}: {(verdict.problem or 'failed').replace('_', ' ')}.", verdict.message)
    if verdict.fingerprint:
        say(
            faint(
                f"If its owner confirms that: pipedeck connection test {name} --trust {verdict.fingerprint}"
            )
        )
    elif verdict.hint:
        say(faint(verdict.hint))
