"""`akg backends`."""

import sys

from akg.cli.common import Json, print_json


def backends(as_json: Json = False) -> None:
    """List the targets, the package of each, and what it lacks on this machine."""
    from akg.backends.registry import installed, target_names

    registry = installed()
    problems, rows = registry.problems(), []
    for plugin, backend in registry.backends():
        for name in target_names(backend):
            try:
                lacks = backend.lacks(registry.provider(name).target)
            except Exception as error:
                problems.append(f"{plugin} failed to describe {name}: {type(error).__name__}: {error}")
            else:
                rows.append((name, plugin, lacks))
    if as_json:
        targets = [
            {"target": name, "package": plugin.package, "version": plugin.version}
            | {"lacks_to_build": lacks.to_build, "lacks_to_run": lacks.to_run}
            for name, plugin, lacks in rows
        ]
        print_json({"ok": True, "targets": targets, "problems": problems})
        return
    from rich.console import Console
    from rich.table import Table

    table = Table("target", "package", "builds", "runs", box=None, pad_edge=False)
    for name, plugin, lacks in rows:
        verdicts = [f"no: lacks {', '.join(these)}" if these else "yes" for these in (lacks.to_build, lacks.to_run)]
        table.add_row(name, f"{plugin.package} {plugin.version}", *verdicts)
    Console(markup=False).print(table)
    for sentence in registry.build_only_targets():
        print(sentence)
    for problem in problems:
        print(f"warning: {problem}", file=sys.stderr)
