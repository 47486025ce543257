"""Runs the command line in this process."""

import json

from typer.testing import CliRunner

from akg.cli import app


def command(*words, status=0):
    """Checks the exit status. Gives the output, parsed if it is JSON."""
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in words else result.output


def akg(line, status=0):
    return command(*line.split(), status=status)
