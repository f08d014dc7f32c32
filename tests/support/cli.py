"""Runs commands in this process, in a test's workspace."""

import json
from functools import cache

import pytest
import typer.testing
from typer.main import get_command
from typer.testing import CliRunner

from console.cli.main import app

# CliRunner builds every command anew for each call, which takes longer than most commands do.
typer.testing._get_command = cache(get_command)


class Cli:
    def __init__(self, workspace):
        self.workspace = workspace

    def __call__(self, *arguments, input=None, status=0):
        """Run a command, check its exit status, and return the result with `stdout` and `stderr`."""
        result = CliRunner().invoke(app, list(map(str, arguments)), input=input, obj=self.workspace)
        assert result.exit_code == status, result.output or repr(result.exception)
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)


@pytest.fixture
def cli(workspace):
    return Cli(workspace)
