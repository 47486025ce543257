"""What a library knows about a model, or about a kernel with several levels: data for `runtime/models.py`."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from akg.backends.api import Artifact
from akg.backends.cpu.builder import Unit
from akg.backends.cpu.codegen import emit_module
from akg.backends.cpu.runtime.models import DescriptionField, LevelField
from akg.backends.cpu.runtime.processor import mask_of
from akg.dsl.ir.expression import Load, Tensor, compare, value_of
from akg.dsl.ir.index import ZERO, index
from akg.dsl.ir.kernel import Map, Module, Store
from akg.dsl.ir.program import Interface, Parameter, Requirement
from akg.dsl.ir.types import Type
from akg.dsl.target import Target


@dataclass(frozen=True)
class Export:
    """A kernel or a model as a C program sees it: one name for the code of all its levels."""

    symbol: str
    levels: Sequence[Artifact]  # the best first

    @property
    def is_model(self) -> bool:
        return "weights" in self.levels[0].metadata

    @property
    def has_description(self) -> bool:
        """If not, the header calls its one kernel directly."""
        return self.is_model or len(self.levels) > 1

    @property
    def description(self) -> str:
        return f"akgrt_description_of_{self.symbol}"

    @property
    def shapes_function(self) -> str:
        """A kernel whose tensors receive the shapes of `dynamic_outputs`."""
        return f"akgrt_shapes_of_{self.symbol}"

    @property
    def interface(self) -> Interface:
        """Without the weights."""
        whole = self.levels[0].interface
        return replace(whole, parameters=whole.parameters[len(_offsets(self.levels[0])) :])

    @property
    def dynamic_outputs(self) -> list[Tensor]:
        outputs = [parameter.tensor for parameter in self.interface.parameters if parameter.role == "out"]
        return [tensor for tensor in outputs if self.is_model and any(size.terms for size in tensor.shape)]


def exports_of(artifacts: Iterable[Artifact]) -> list[Export]:
    levels: dict[str, list[Artifact]] = {}
    for artifact in sorted(artifacts, key=lambda artifact: -len(artifact.metadata["features"])):
        levels.setdefault(artifact.metadata.get("level_of", artifact.symbol), []).append(artifact)
    return [Export(symbol, levels[symbol]) for symbol in sorted(levels)]


def description_unit(export: Export, target: Target) -> Unit:
    """Defines the description, and the function for shapes if there are dynamic outputs. It imports the kernels."""
    unit = Unit(frozenset(target.features))
    if export.dynamic_outputs:
        unit = emit_module(_shapes_module(export), target, export.shapes_function)

    def constant(name: str, words: Sequence[int | str], linkage: str = "internal") -> str:
        """A word is a number, or the name of something whose address it holds."""
        types = ["i64" if isinstance(each, int) else "ptr" for each in words]
        values = ", ".join(f"{type} {each}" for type, each in zip(types, words, strict=True))
        unit.declarations[name] = f"@{name} = {linkage} constant {{{', '.join(types)}}} {{{values}}}, align 8"
        return f"@{name}"

    def kernel(name: str, signature: str) -> str:
        unit.declarations[name] = f"declare {signature.format(name)}"
        return f"@{name}"

    header = bytes.fromhex(export.levels[0].metadata["weights"]["header"]) if export.is_model else b""
    start: dict[DescriptionField, int | str] = {
        DescriptionField.HEADER: constant("header", [each for (each,) in struct.iter_unpack("<q", header)]),
        DescriptionField.TENSORS: len(export.interface.parameters),
        DescriptionField.LEVEL_COUNT: len(export.levels),
    }
    words = [start[field] for field in sorted(start)]
    for number, artifact in enumerate(export.levels):
        level: dict[LevelField, int | str] = {
            LevelField.FEATURES: mask_of(artifact.metadata["features"]),
            LevelField.KERNEL: kernel(artifact.symbol, "i32 @{}(ptr, ptr, ptr, ptr)"),
            LevelField.MEASURE: kernel(f"{artifact.symbol}_workspace", "i64 @{}(ptr, i64)"),
            LevelField.WEIGHT_COUNT: len(_offsets(artifact)),
            LevelField.OFFSETS: constant(f"offsets.{number}", _offsets(artifact)),
        }
        words += [level[field] for field in LevelField]
    constant(export.description, words, linkage="")
    return unit


def _offsets(artifact: Artifact) -> Sequence[int]:
    return list(artifact.metadata.get("weights", {}).get("offsets", ()))


def _shapes_module(export: Export) -> Module:
    """It refuses the sizes that the model refuses."""
    interface = export.interface
    shapes = {output: Tensor(output.name, Type.I64, (index(len(output.shape)),)) for output in export.dynamic_outputs}
    stores = [
        Store(Load(shape, (index(axis),)), value_of(size))
        for output, shape in shapes.items()
        for axis, size in enumerate(output.shape)
    ]
    dimensions = [size for parameter in interface.parameters for size in parameter.tensor.shape if size.terms]
    requirements = (*interface.requirements, *(Requirement(compare("le", 0, size), "") for size in dimensions))
    parameters = tuple(Parameter(shape, "out") for shape in shapes.values())
    steps = tuple(Map((), (store,)) for store in stores)
    return Module(Interface(interface.name, parameters, interface.sizes, requirements), (), ZERO, steps)
