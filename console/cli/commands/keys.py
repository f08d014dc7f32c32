"""`key …` and `code`: using the API from other programs."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from console.cli.options import Json, PipelineName, Yes, confirm, workspace_of
from console.cli.output import print_json, print_table, say, strong

commands = typer.Typer()
key = typer.Typer()
commands.add_typer(key, name="key", help="Make and revoke API keys.", no_args_is_help=True)

KeyName = Annotated[str, typer.Argument(metavar="NAME", help="What the key is for, such as ci.")]


class SampleLanguage(StrEnum):
    CURL = "curl"
    PYTHON = "python"
    NODE = "node"


@key.command("create")
def create(
    context: typer.Context,
    name: KeyName,
    scope: Annotated[
        str, typer.Option(metavar="read|run|manage", help="Each allows what the one before it does.")
    ] = "read",
    pipeline: Annotated[str | None, typer.Option(help="Limit the key to this pipeline.")] = None,
) -> None:
    """Print a new API key, once."""
    from core.operations.admin.keys import create_key

    say(create_key(workspace_of(context), name, scope, pipeline))
    if sys.stdout.isatty():
        say(f"This key has the scope {scope}. Keep it now: it cannot be shown again.", err=True)


@key.command("list")
def list_(context: typer.Context, as_json: Json = False) -> None:
    """List the keys, and when each was last used."""
    from core.operations.admin.keys import list_keys

    keys = list_keys(workspace_of(context))
    if as_json:
        return print_json(keys)
    return print_table(
        ["NAME", "SCOPE", "PIPELINE", "STARTS", "CREATED", "LAST USED"],
        [(k.name, k.scope, k.pipeline or "all", k.start, k.created_at, k.last_used_at) for k in keys],
        empty="No keys yet. Make one with `pipedeck key create NAME --scope run`.",
        zone=workspace_of(context).timezone,
    )


@key.command("revoke")
def revoke(context: typer.Context, name: KeyName, yes: Yes = False) -> None:
    """Stop a key from working, at once."""
    from core.operations.admin.keys import list_keys, revoke_key

    workspace = workspace_of(context)
    if any(known.name == name for known in list_keys(workspace)):
        confirm(f"Revoke the key {name}? Programs that use it will be refused.", yes)
    revoke_key(workspace, name)
    say(f"Revoked {name}.")


@commands.command("code")
def code(
    context: typer.Context,
    name: PipelineName,
    language: Annotated[
        SampleLanguage | None, typer.Option(help="Print only this sample, ready to save.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="Where callers reach the API, as behind a proxy.")] = None,
    as_json: Json = False,
) -> None:
    """Print curl, Python and Node.js samples that run a pipeline.

    They read the key from PIPEDECK_API_KEY, and need no package. The curl one starts a run. The other two
    also wait for it, and exit with 1 unless it succeeded.
    """
    from core.operations.edge_impulse.code_samples import code_samples

    samples = code_samples(workspace_of(context), name, url)
    if as_json:
        return print_json(samples)
    if language:
        return say(getattr(samples, language).rstrip())
    parts = {"First": "\n".join(samples.setup), "curl": samples.curl, "Python": samples.python}
    for title, text in (parts | {"Node.js 18 or later": samples.node}).items():
        say(strong(f"# {title}"))
        say(text.rstrip() + "\n")
    return None
