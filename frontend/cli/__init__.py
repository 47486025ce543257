"""The `akg` command. Each subcommand is a module, which imports the compiler only when it runs."""

import sys
from typing import Annotated

import typer

import akg
from akg.cli import backends, bench, build, cache, check, explain, fmt, grad, imports, lsp, new_backend, run, test, tune
from akg.cli.common import reporting_errors

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)

_COMMANDS = (check.check, build.build, run.run, test.test, explain.explain, bench.bench, tune.tune, fmt.fmt)
for command in (*_COMMANDS, grad.grad, lsp.lsp, backends.backends, new_backend.new_backend, cache.cache):
    app.command()(reporting_errors(command))
app.command("import")(reporting_errors(imports.import_))


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"akg {akg.__version__}")
        raise typer.Exit


@app.callback()
def _akg(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Turns operator definitions into fused kernels. Exits with 1 for a fault in the input, and 2 for one in usage."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="akg")
