"""Writes operators.md from the library's files. Run it after changing anything in opdefs/."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from akg.dsl.check import SourceUnit, load_library

PAGE = Path(__file__).with_name("operators.md")
INTRODUCTION = """\
# The operator library

These {count} operators are visible in every `.akg` file, and in Python as `akg.ops`:

```pycon
>>> import akg
>>> akg.ops.relu([-1, 2])
array([0., 2.], dtype=float32)
```

Each is written in `.akg`, so it fuses with whatever calls it. Each entry below gives the signature, then an example.
`python docs/generate_operators.py` writes this page from the files in `opdefs/`.

Names and mathematics follow PyTorch where it has the operator. The differences are:

- `dim` and `keepdim` are `axis` and `keepdims`, and sizes that follow from shapes are not parameters.
- Random numbers come from a `seed` that is passed in, and nothing is a view.
- An index that comes from data is never negative: that raises `akg.BoundsError`.
- Integers follow [the language's rules](language.md#numbers): a sum or product of `i32` wraps, and is not widened.
- Defaults are those shown here. `argmax`, `argmin`, `roll` and `take` work along one axis, and never flatten.
- In `gather` and the scatters, an axis of length 1 in the index broadcasts, as in NumPy's `take_along_axis`.
- `exp`, `tanh`, `reshape`, `concat` and the other [built-ins](language.md) belong to the language, not to this list.
"""


def title_of(family: SourceUnit) -> str:
    return Path(family.name).stem.replace("_", " ").capitalize()


def examples_of(family: SourceUnit) -> dict[str, str]:
    """The source of each operator's example. One goes on for as long as its lines are indented."""
    found = re.finditer(r"^example ((\w+).*(\n .*)*)", family.text, re.MULTILINE)
    return {match[2]: match[1] for match in found}


def one_line(text: str) -> str:
    return " ".join(text.split())


def section(family: SourceUnit) -> Iterator[str]:
    header, examples = family.text.partition("\n\n")[0], examples_of(family)
    yield f"## {title_of(family)}\n"
    yield re.sub(r"^# ", "", header, flags=re.MULTILINE) + "\n"
    for name, operator in family.operators.items():
        yield f"### `{name}`\n\n{operator.doc}\n"
        yield f"```\n{one_line(operator.signature)}\n{one_line(examples[name])}\n```\n"


def page() -> str:
    library = load_library()
    families = [family for family in library.members if family.operators]
    lines = [INTRODUCTION.format(count=len(library.operators)), "| Family | Operators |", "| --- | --- |"]
    for family in families:
        links = ", ".join(f"[{name}](#{name})" for name in family.operators)
        lines.append(f"| {title_of(family)} | {links} |")
    return "\n".join([*lines, "", *(part for family in families for part in section(family))])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
