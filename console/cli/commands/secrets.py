"""Commands on secrets."""

import sys
from typing import Annotated

import typer

from console.cli.hidden import read_hidden
from console.cli.options import Json, Yes, confirm, workspace_of
from console.cli.output import Styled, print_json, print_table, say
from console.wording import exact
from core.errors import RequestError
from core.words import counted, listed

commands = typer.Typer()
secret = typer.Typer()
commands.add_typer(secret, name="secret", help="Keep passwords and keys, encrypted.", no_args_is_help=True)

SecretName = Annotated[str, typer.Argument(metavar="NAME", help="Pipelines use it as {{ secret.NAME }}.")]


# Extra arguments are taken so that a value typed there is refused without being printed.
@secret.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def set_value(
    context: typer.Context,
    name: SecretName,
    new_key: Annotated[
        bool, typer.Option("--new-key", help="Go on without the key file that the others were stored with.")
    ] = False,
    test_first: Annotated[
        bool | None,
        typer.Option(
            "--test/--no-test", help="Set it only if its connections then work. The default at a prompt."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Set or replace a secret, from a hidden prompt or standard input.

    A credential that is typed into a pipeline becomes a secret too. These are taken for credentials: in any
    setting, text body or block argument, a value with a name such as Authorization, Cookie, password, token,
    secret or api_key; a URL's login; the token of a Slack or Discord webhook; a UUID in the path of a
    webhook, heartbeat or login; the user of `auth.basic` with no password; and a block's `secret` parameters.

    So is every fixed value in a header, in the fields of `auth.login`, or in the query of a webhook or
    heartbeat, unless its name describes the request, as Accept, X-Station and username do. Elsewhere, it is
    what looks generated and has no id's name: 20 or more mixed letters and digits, or a prefix such as sk_.
    """
    from core.operations.admin.secrets import set_secret

    if context.args:
        raise RequestError(
            "A value on the command line would stay in the shell's history, so nothing was set.",
            "Give only the name. Then type the value, or pipe it in.",
        )
    workspace, value = workspace_of(context), read_hidden(name)
    if value.strip() and (sys.stdin.isatty() if test_first is None else test_first):
        from core.operations.connections.new_keys import require_working

        require_working(workspace, name, value, "Nothing was changed. --no-test sets it all the same.")
    found = set_secret(workspace, name, value, new_key)
    if as_json:
        return print_json(found)
    usage = f"Use it as {{{{ secret.{name} }}}}."
    if users := found.used_by:
        usage = f"{counted(len(users), 'pipeline')} will use it from the next run: {listed(users)}."
    return say(f"The secret {name} is set.", usage)


@secret.command("list")
def list_all(context: typer.Context, as_json: Json = False) -> None:
    """List secrets, with who uses each."""
    from core.operations.admin.secrets import list_secrets

    workspace = workspace_of(context)
    found, zone = list_secrets(workspace), workspace.timezone
    if as_json:
        return print_json(found)
    rows = [
        (
            each.name,
            exact(each.updated_at, zone) if each.updated_at else Styled("✗ not set", "red"),
            listed(each.settings + each.used_by) or None,
        )
        for each in found
    ]
    return print_table(["SECRET", "SET", "USED BY"], rows, empty="There is no secret yet.")


@secret.command()
def delete(context: typer.Context, name: SecretName, yes: Yes = False) -> None:
    """Delete a secret that nothing uses."""
    from core.operations.admin.secrets import delete_secret

    confirm(f"Delete the secret {name}?", yes)
    delete_secret(workspace_of(context), name)
    say(f"The secret {name} is deleted.")
