"""`akg grad`."""

from pathlib import Path
from typing import Annotated

import typer

from akg.cli.common import check_output, with_settings
from akg.cli.instances import open_source
from akg.compiler.settings import Settings
from akg.dsl.errors import CallError, with_suggestion


@with_settings(without=("threads", "rewrite_weights"))
def grad(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A source file.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="An operator or a kernel.")],
    settings: Settings,
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT]...", help="Whose gradients to give. Default: every float's.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the source here, not to the screen.")
    ] = None,
) -> None:
    """Print an operator's backward as .akg source."""
    from akg.compiler.files import write_file
    from akg.compiler.gradients import derivative_for
    from akg.compiler.specialisations import differentiable_instance
    from akg.dsl.graph.program_source import format_as_source

    check_output(output)
    scope = open_source(file, settings)
    instance, named = differentiable_instance(scope.unit, name)
    forward = instance.program
    tensors = [parameter.tensor.name for parameter in forward.interface.parameters if parameter.role != "out"]
    for unknown in (each for each in inputs or () if each not in tensors):
        raise CallError(with_suggestion(f"{name} has no tensor parameter {unknown}", unknown, tensors))
    backward = derivative_for(forward, inputs or named).program(scope.provider.target)
    text = f"# The gradients of {instance.label}.\n# Any attribute that is not named there has its default.\n"
    text += format_as_source(backward)
    if output:
        write_file(output, text.encode())
    else:
        print(text, end="")
