"""What to call each statement: the name that the source gives its result, or else its expression."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

from akg.dsl.ir.program import Assign
from akg.dsl.ir.statements import reads

_LONGEST = 28  # characters
# For the tensors that passes add, by the suffix that they give to a name.
_PARTS = {"new": "new {}", "old": "old {}", "parts": "parts of {}", "packed": "packed {}", "constant": "constant of {}"}


def statement_names(statements: Iterable[Assign], parameters: Iterable[str]) -> dict[str, str]:
    """A distinct name for each tensor that they set, by its name in the IR. A parameter keeps its own."""
    names = {name: name for name in parameters}
    first: dict[str, Assign] = {}
    readers: dict[str, list[Assign]] = {}
    for statement in statements:
        first.setdefault(statement.target.tensor.name, statement)
        for tensor in reads(statement):
            readers.setdefault(tensor.name, []).append(statement)
    wanted = {name: _name(each, readers.get(name, [])) for name, each in first.items() if name not in names}
    uses, taken = Counter([*names, *wanted.values()]), Counter(list(names))
    for key, name in wanted.items():
        span = first[key].origin.users_span
        name += f" (line {span.line})" if uses[name] > 1 and span and span.line else ""
        taken[name] += 1
        names[key] = name if taken[name] == 1 else f"{name} #{taken[name]}"
    return names


def name_of(tensor: str, names: dict[str, str]) -> str:
    """Also for a tensor that a later pass derived from a named one."""
    if tensor in names:
        return names[tensor]
    owner, _, suffix = tensor.rpartition(".")
    if not owner or suffix.isdigit():
        return name_of(owner, names) if owner else tensor
    return _PARTS.get(suffix, f"{suffix} in {{}}").format(name_of(owner, names))


def _name(statement: Assign, readers: list[Assign]) -> str:
    origin = statement.origin
    stem, *suffixes = [part for part in statement.target.tensor.name.split(".") if not part.isdigit()] or ["?"]
    span, calls = origin.place, origin.calls
    # The calls that the user's line makes: the first is spelt there, and any others are steps within the library.
    made = [call for n, call in enumerate(calls) if any(earlier.span == span for earlier in calls[: n + 1])]
    is_target = re.search(rf"\b{re.escape(stem)}\b", span.source.partition("=")[0])
    if made and all(made[0] in reader.origin.calls for reader in readers):
        step = _shortened(made[-1].source) if made[-1].name == stem and made[-1].source else stem
        name = f"{made[0].name}: {step}"
    else:
        name = _shortened(made[0].source or stem) if made and not is_target else stem
    if not span.line:  # the statement comes from a node of an imported model
        node = re.sub(r".*\bnode | \(.*", "", span.file)
        name = node + name[name.find(": ") :] * (": " in name)
    for suffix in suffixes:
        name = _PARTS.get(suffix, f"{suffix} in {{}}").format(name)
    return name


def _shortened(text: str) -> str:
    """An expression needs no brackets around it, and a long one loses its calls' arguments first."""
    if text.startswith("("):
        depths = list(accumulate((character == "(") - (character == ")") for character in text))
        text = text[1:-1] if 0 not in depths[:-1] else text
    if len(text) > _LONGEST:
        text = re.sub(r"(?<=\w)\((?:[^()]|\([^()]*\))*\)", "(...)", text)
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3].rstrip() + "..."
