"""`akg new-backend`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from akg.cli.common import Json, print_json
from akg.dsl.errors import Error

_TEMPLATE = Path(__file__).with_name("backend.template")  # in the repository, a link to examples/akg-c
_FILES = ("pyproject.toml", "README.md", "akg_c/*.py", "tests/*.py")


def new_backend(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name of the new target, such as my_chip.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="DIR", help="Default: akg-NAME.")] = None,
    as_json: Json = False,
) -> None:
    """Write a plugin to start a backend from. It emits C, and passes the conformance kit as it stands."""
    _check_name(name)
    folder = output or Path(_distribution(name))
    files = {
        _renamed(str(path.relative_to(_TEMPLATE)), name): _renamed(path.read_text(encoding="utf-8"), name)
        for pattern in _FILES
        for path in sorted(_TEMPLATE.glob(pattern))
    }
    try:
        if folder.exists() and any(folder.iterdir()):
            raise Error(f"{folder} is not empty; choose another folder with -o")
        for file, text in files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(text, encoding="utf-8")
    except OSError as error:
        raise Error(f"cannot write {folder}: {error.strerror}") from None
    if as_json:
        print_json({"ok": True, "target": name, "folder": str(folder), "files": list(files)})
    else:
        print(f"wrote {folder}; its README.md says how to install it, test it and make it your own")


def _check_name(name: str) -> None:
    from akg.backends.registry import installed

    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        raise Error(f"{name!r} cannot name a target; use lower-case letters, digits and underscores, as in my_chip")
    for plugin, backend in installed().backends():
        if backend.name == name:
            raise Error(f"there is a target {name} already, from the package {plugin.package}; choose another name")


def _distribution(name: str) -> str:
    return "akg-" + name.replace("_", "-")


def _renamed(text: str, name: str) -> str:
    """Puts the new name wherever the template has its own."""
    new = {
        "akg_c": f"akg_{name}",
        "akg-c": _distribution(name),
        "PortableC": name.title().replace("_", "") + "Backend",
        'name = "c"': f'name = "{name}"',
        "\nc = ": f"\n{name} = ",
        "target `c`": f"target `{name}`",
        "target c ": f"target {name} ",
        "-t c ": f"-t {name} ",
    }
    return re.sub("|".join(map(re.escape, new)), lambda found: new[found[0]], text)
