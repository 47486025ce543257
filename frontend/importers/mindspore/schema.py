"""The `.info` format, in versions 0 to 2. Fields that do not change a kernel's meaning are ignored."""

from __future__ import annotations

import itertools
import json
import math
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, ValidationError

from akg.dsl.errors import CompileError, Diagnostic, Span
from akg.dsl.ir.types import Type
from akg.dsl.syntax import source

# A complex number is a pair of the type given here.
TYPES = {
    "bool": Type.BOOL,
    **{f"int{bits}": Type(f"i{bits}") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": Type(f"u{bits}") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": Type(f"f{bits}") for bits in (16, 32, 64)},
    "bfloat16": Type.BF16,
    "complex64": Type.F32,
    "complex128": Type.F64,
}
_MOST_ELEMENTS = 1 << 56
_MOST_FAULTS = 10


class Malformed(Exception):
    """A fault in a field. Whoever catches it adds the file and the op."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(f"{field}: {cause}")


def _known_type(name: str) -> str:
    if name not in TYPES:
        raise ValueError(f"{name!r} is none of {', '.join(TYPES)}")
    return name


def _static(shape: tuple[int, ...]) -> tuple[int, ...]:
    if any(size < 0 for size in shape):
        raise ValueError(f"{list(shape)} is dynamic, and only static shapes are supported")
    if math.prod(filter(None, shape)) > _MOST_ELEMENTS:
        raise ValueError(f"{list(shape)} is too large")
    return shape


_NullIsEmpty = BeforeValidator(lambda items: [] if items in (None, {}) else items)


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class Tensor(_Model):
    tensor_name: str
    data_type: Annotated[str, AfterValidator(_known_type)]
    shape: Annotated[tuple[StrictInt, ...], AfterValidator(_static)]
    format: str | None = None
    value: Any = None

    @property
    def type(self) -> Type:
        return TYPES[self.data_type]

    @property
    def is_complex(self) -> bool:
        return self.data_type.startswith("complex")

    @property
    def is_fractal(self) -> bool:
        return self.format == "FRACTAL_NZ"

    @property
    def is_literal(self) -> bool:
        return "value" in self.model_fields_set

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """With a last dimension for a complex number's two parts."""
        return (*self.shape, 2) if self.is_complex else self.shape


class Attribute(_Model):
    name: str
    value: Any = None


class _Node(_Model):
    input_desc: Annotated[list[list[Tensor]], _NullIsEmpty]
    output_desc: Annotated[list[Tensor], Field(min_length=1)]

    @property
    def inputs(self) -> list[Tensor]:
        return list(itertools.chain.from_iterable(self.input_desc))


class Op(_Node):
    name: str
    attr: Annotated[list[Attribute], _NullIsEmpty] = []

    @property
    def attributes(self) -> dict[str, Any]:
        return {attribute.name: attribute.value for attribute in self.attr}


class Composite(_Node):
    op: Annotated[str, Field(min_length=1)]
    op_desc: list[Op]
    process: str | None = None
    version: Annotated[StrictInt, Field(ge=0, le=2)] = 0


def read(path: Path) -> Composite:
    return parse(source.read(path), str(path))


def parse(text: str, file: str) -> Composite:
    """Raises CompileError, which names the file."""
    try:
        data = json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        line = error.doc.split("\n")[error.lineno - 1].rstrip()
        if len(line) > 200:  # MindSpore writes a file as one line
            raise CompileError.at(None, f"{file} is not JSON: {error}") from None
        raise CompileError.at(Span(file, error.lineno, error.colno, 1, line), f"not JSON: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        raise CompileError.at(None, f"{file} is not JSON that can be read: {error}") from None
    if not isinstance(data, dict):
        raise CompileError.at(None, f"{file} must hold one JSON object")
    try:
        return Composite.model_validate(data)
    except ValidationError as error:
        raise CompileError(
            Diagnostic(None, f"{file}: {_place(data, fault['loc'])}: {fault['msg'].removeprefix('Value error, ')}")
            for fault in error.errors()[:_MOST_FAULTS]
        ) from None


def op_place(number: int, name: object) -> str:
    return f"op_desc[{number}] ({name})"


def _place(data: dict[str, Any], steps: tuple[int | str, ...]) -> str:
    match steps:
        case ["op_desc", int(number), _, *_]:
            return f"{op_place(number, data['op_desc'][number].get('name', 'unnamed'))}: {_place({}, steps[2:])}"
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")
