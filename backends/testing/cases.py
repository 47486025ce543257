"""What the kit checks: every operation on every type, and the programs in `programs.akg` at awkward sizes."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from akg.dsl.ir.dtypes import DTYPES
from akg.dsl.ir.expression import FLOAT_TESTS, FUNCTIONS, ROUNDING, Tensor
from akg.dsl.ir.types import Type
from akg.dsl.reference.numbers import convert

Sizes = Mapping[str, int]
Maker = Callable[[Type, tuple[int, ...], Sizes, np.random.Generator], NDArray[Any]]


@dataclass(frozen=True)
class Case:
    """One operator, compiled once and run at each of the `sizes`. Unless it is `dynamic`, there is just one."""

    name: str
    source: str
    needs: frozenset[str]  # the words under which a backend may refuse it
    sizes: tuple[Sizes, ...]
    data: Mapping[str, Maker] = field(default_factory=dict)  # by parameter; the others get small whole numbers
    ulps: float = 0
    is_summed: bool = False  # whether errors are measured against the largest result

    @property
    def dynamic(self) -> bool:
        return "dynamic" in self.needs

    def argument(self, tensor: Tensor, shape: tuple[int, ...], sizes: Sizes, random: np.random.Generator) -> Any:
        values = self.data.get(tensor.name, _small)(tensor.type, shape, sizes, random)
        with np.errstate(all="ignore"):
            return np.asarray(convert(np.asarray(values), tensor.type)).reshape(shape)


def cases(refuses: Collection[str] = ()) -> list[Case]:
    """Operations share cases, which compile faster that way, but each that is refused gets its own."""
    found = [*_operations(refuses), *_casts(), *_programs()]
    if unknown := set(refuses).difference(*({case.name, *case.needs} for case in found)):
        raise ValueError(f"no case is called or needs {', '.join(sorted(unknown))}")
    return found


# Data


def _small(type: Type, shape: tuple[int, ...], sizes: Sizes, random: np.random.Generator) -> NDArray[Any]:
    """Their sums and products are exact, in any order and in a matrix unit."""
    return random.integers(0, 2, shape) if type is Type.BOOL else random.integers(-3, 4, shape)


def edge_values(type: Type) -> NDArray[Any]:
    """Where operations tend to go wrong."""
    if type is Type.BOOL:
        return np.array([False, True])
    if type.is_integer:
        numbers = [0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 100, int(type.highest), int(type.highest) // 2 + 1]
        negatives = [-1, -2, -7, -100, int(type.lowest), int(type.lowest) + 1]
        return np.array(numbers + negatives * type.is_signed, DTYPES[type])
    limits = ml_dtypes.finfo(DTYPES[type])  # type: ignore[no-untyped-call]
    extremes = [float(limits.smallest_subnormal), float(limits.max), np.inf]
    sizes = [0, 0.001, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 9.75, 80, 300, 2.0**15, 2.0**31, 2.0**63, *extremes]
    with np.errstate(all="ignore"):
        return np.asarray(convert(np.array([np.nan, *sizes, *np.negative(sizes)]), type))


def _edges(arrange: Callable[[NDArray[Any], int], NDArray[Any]]) -> Maker:
    """Repeated for one operand and tiled for the other, they make every pair."""
    return lambda type, shape, sizes, random: np.resize(arrange(edge_values(type), len(edge_values(type))), shape)


def _below(size: str) -> Maker:
    return lambda type, shape, sizes, random: random.integers(0, max(1, sizes[size]), shape)


def _one_stray(size: str, stray: Callable[[int], int]) -> Maker:
    def make(type: Type, shape: tuple[int, ...], sizes: Sizes, random: np.random.Generator) -> NDArray[Any]:
        positions = _below(size)(type, shape, sizes, random)
        positions.flat[-1:] = stray(sizes[size])
        return positions

    return make


def _with_gaps(type: Type, shape: tuple[int, ...], sizes: Sizes, random: np.random.Generator) -> NDArray[Any]:
    return random.choice([np.nan, np.inf, -np.inf, 0, 1, 2], shape, p=[0.02, 0.02, 0.36, 0.2, 0.2, 0.2])


_DATA: dict[str, Maker] = {
    "rows": _below("M"),
    "bounds": lambda *given: np.sort(_below("K")(*given)),
    "past": _one_stray("M", lambda size: size),
    "negative": _one_stray("M", lambda size: -1),
    "far": _one_stray("M", lambda size: 1 << 30),
    "gaps": _with_gaps,
    "signs": lambda type, shape, sizes, random: random.choice([-1, 1], shape),
    "tenths": lambda type, shape, sizes, random: np.full(shape, 0.1),
    "reals": lambda type, shape, sizes, random: random.standard_normal(shape),
}

# Operations

_COMPARING = {"lt": "a < b", "le": "a <= b", "eq": "a == b", "ne": "a != b", "max": "max(a, b)", "min": "min(a, b)"}
_LOGIC = {"not": "~a", "and": "a & b", "or": "a | b", "xor": "a ^ b"}
_ARITHMETIC = {"neg": "-a", "abs": "abs(a)", "sign": "sign(a)", "add": "a + b", "sub": "a - b", "mul": "a * b"}
_DIVISION = {"floordiv": "a // b", "mod": "a % b", "fmod": "fmod(a, b)"}
_ON_INTEGERS = {"shl": "a << b", "shr": "a >> b", "pow": "a ** b"}
_ON_FLOATS = {name: f"{name}(a)" for name in ROUNDING + FLOAT_TESTS}
_MATH = {name: f"{name}(a)" for name in FUNCTIONS if name != "fma"}
_MATH |= {"div": "a / b", "atan2": "atan2(a, b)", "pow": "a ** b", "floordiv": "a // b"}


def _operations(refuses: Collection[str]) -> Iterator[Case]:
    for type in Type:
        exact = _COMPARING | {"select": "a if a < b else b"} | ({} if type.is_float else _LOGIC)
        if type is not Type.BOOL:
            exact |= _ARITHMETIC | _DIVISION | (_ON_FLOATS if type.is_float else _ON_INTEGERS)
        inexact = _MATH if type.is_float else {}
        exact = {name: text for name, text in exact.items() if name not in inexact}
        for group, table, ulps in (("operations", exact, 0), ("math", inexact, 4.5)):  # the reference rounds too
            if kept := {name: text for name, text in table.items() if name not in refuses}:
                yield _elementwise(f"{group}-{type}", type, kept, {group}, ulps)
            for name in sorted(table.keys() & refuses):
                yield _elementwise(f"{name}-{type}", type, {name: table[name]}, {name}, ulps)


def _casts() -> Iterator[Case]:
    """Results are stored as their own types, so one case for each source would be lost to a target that lacks any."""
    common = (Type.BOOL, Type.I32, Type.F32)
    for type in Type:
        yield _elementwise(f"casts-from-{type}", type, {to: f"{to}(a)" for to in common}, {"casts"}, 0)
    for source in (Type.I32, Type.I64, Type.U64, Type.F32, Type.F64):
        for group in ("i8 u8", "i16 u16 u32", "i64 u64", "f16", "bf16", "f64"):
            casts = {to: f"{to}(a)" for to in group.split()}
            yield _elementwise(f"casts-from-{source}-to-{'-'.join(casts)}", source, casts, {"casts"}, 0)
    for real, whole in ((Type.F32, Type.I32), (Type.F64, Type.I64), (Type.F16, Type.I16), (Type.BF16, Type.I16)):
        needs, bits = {"bitcast", f"bitcast{real.bits}"}, f"bitcast(a, {whole}) if a == a else 0"
        yield _elementwise(f"bits-of-{real}", real, {"bits": bits}, needs, 0)
        yield _elementwise(f"{real}-from-bits", whole, {"bits": f"bitcast(a, {real})"}, needs, 0)


def _elementwise(name: str, type: Type, results: Mapping[str, str], needs: set[str], ulps: float) -> Case:
    outputs = ", ".join(f"by_{key}" for key in results)
    body = "".join(f"  by_{key} = {text}\n" for key, text in results.items())
    source = f"op elementwise(a: {type}[N], b: {type}[N]) -> ({outputs}) {{\n{body}}}\n"
    sizes = {"N": len(edge_values(type)) ** 2 + 1}
    return Case(name, source, frozenset(needs), (sizes,), {"a": _edges(np.repeat), "b": _edges(np.tile)}, ulps)


# Programs

# Odd sizes leave a tail at any vector width, and the large ones take several tiles.
_SMALL, _LARGE = {"M": 5, "N": 19, "K": 7}, {"M": 131, "N": 263, "K": 70}
_CHANGING = [_SMALL, {"M": 1, "N": 1, "K": 1}, {"M": 16, "N": 64, "K": 32}, {"M": 67, "N": 130, "K": 3}]
_EMPTY = [_SMALL | {name: 0} for name in "NKM"]


def _programs() -> Iterator[Case]:
    for paragraph in Path(__file__).with_name("programs.akg").read_text().split("\n\n")[1:]:
        found = re.match(r"# needs: (.*)\n(?:#.*\n)*op (\w+)", paragraph)
        assert found, paragraph
        words, name = set(found[1].split()), found[2]
        ulps, needs = 64 * ("inexact" in words), frozenset(words - {"inexact", "once"})
        case = Case(name, paragraph, needs, (_LARGE,), _DATA, ulps, is_summed=True)
        yield case
        if "once" not in words:
            yield replace(case, name=f"{name}-small", sizes=(_SMALL,))
            yield replace(case, name=f"{name}-empty", needs=needs | {"empty"}, sizes=(_EMPTY[0],))
            # With no row left, every subscript from data is out of range, and any of them may be the one reported.
            empty = _EMPTY[:2] if words & {"gather", "scatter"} else _EMPTY
            yield replace(case, name=f"{name}-dynamic", needs=needs | {"dynamic"}, sizes=(*_CHANGING, *empty))
