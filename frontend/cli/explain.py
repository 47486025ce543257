"""`akg explain`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from akg.cli.common import Json, check_output, print_json, with_settings
from akg.cli.instances import File, Name, SizeFlags, Static, open_instances
from akg.compiler.settings import Settings

_STAGE_HELP = "Show only this: a pass (such as program or kernels), schedule, code, or a listing (such as assembly)."


@with_settings(without=("threads",))
def explain(
    file: File,
    settings: Settings,
    name: Name = None,
    stage: Annotated[str | None, typer.Option("--stage", metavar="STAGE", help=_STAGE_HELP)] = None,
    html: Annotated[Path | None, typer.Option(metavar="OUT", help="Write a page with the graph drawn.")] = None,
    size: SizeFlags = None,
    static: Static = False,
    as_json: Json = False,
) -> None:
    """Show what is fused and how it is tiled, and why."""
    from akg.compiler.files import write_file
    from akg.explain.explanation import Explanation
    from akg.explain.page import render_page

    check_output(html)
    scope, specialisations, sizes, _ = open_instances(file, name, size, settings, static)
    explanations = [
        Explanation(specialisation, scope.compilation(specialisation), sizes) for specialisation in specialisations
    ]
    texts = [each.stage(stage) if stage else str(each) for each in explanations]
    if html:
        write_file(html, render_page([(each.facts, each.stages()) for each in explanations]).encode(errors="replace"))
    if as_json:
        pairs = zip(explanations, texts, strict=True)
        instances = [dataclasses.asdict(each.facts) | ({"stage": text} if stage else {}) for each, text in pairs]
        print_json({"ok": True, "instances": instances})
    else:
        print(f"wrote {html}" if html and not stage else "\n\n\n".join(texts))
