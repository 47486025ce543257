"""A model file as one Graph with its weights, whatever its format: what the commands build, run, time and explain."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from akg.compiler.bound_weights import with_prepared_weights
from akg.compiler.lock import compiling
from akg.compiler.settings import Settings
from akg.compiler.shapes import Pattern
from akg.compiler.sources import READERS as SOURCE_READERS
from akg.compiler.specialisations import Specialisation
from akg.dsl.errors import CallError, CompileError, Error
from akg.dsl.ir.graph import Graph
from akg.dsl.ir.index import Index, index
from akg.dsl.ir.traversal import substitute
from akg.importers.onnx.loading import Model, needing_onnx
from akg.runtime.graph_operators import GraphOperator
from akg.runtime.scope import Scope
from akg.runtime.verification import named_results
from akg.runtime.weights import Weight


class NeedsSizes(CompileError):
    """The model cannot be translated while these sizes are dynamic."""


@dataclass(frozen=True)
class ImportedModel:
    graph: Graph  # it takes the inputs, and then the weights
    weights: Mapping[str, Weight]
    names: Sequence[str]  # of the inputs and then the outputs, as the file has them
    fixed_sizes: Mapping[str, int]  # those of the sizes that were asked for that this model has
    reads_other_files: bool = False

    def specialise(self, settings: Settings) -> tuple[Scope, Specialisation]:
        """The one instance that serves every call. Its first inputs are the weights, folded and packed."""
        operator = GraphOperator(self.graph, settings)
        fixed = {size: index(self.fixed_sizes[size.name]) for size in self.graph.sizes if size.name in self.fixed_sizes}
        patterns = [_pattern(t.name, [substitute(size, fixed) for size in t.shape]) for t in self.graph.inputs]
        specialisation = with_prepared_weights(
            lambda constants: operator.specialisation(patterns, constants),
            self.weights,
            settings,
            operator.scope.provider.target,
        )
        inputs = specialisation.program.interface.parameters[len(specialisation.recipes) :]
        given = ", ".join(f"{p.tensor.name}: {p.tensor.type}{list(p.tensor.shape)}" for p in inputs if p.role != "out")
        return operator.scope, replace(specialisation, label=f"{self.graph.name}({given})")


def is_model(path: Path) -> bool:
    return path.suffix.lower() in _READERS


def check_format(path: Path) -> None:
    """For a command that takes both source files and models."""
    *others, last = suffixes = [*SOURCE_READERS, *_READERS]
    if os.path.isfile(path) and path.suffix.lower() not in suffixes:  # noqa: PTH113 (unlike Path's, it never raises)
        fix = "export the model with torch.export.export, and write it with torch.export.save"
        cause = f"{path} is not an {', '.join(others)} or {last} file"
        raise CompileError.at(None, cause, fix * (path.suffix.lower() in (".pt", ".pth")))


def name_of(path: Path) -> str:
    """The name of its kernel: `ResNet-50.onnx` gives `resnet_50`."""
    return "_".join(re.findall(r"[^\W_]+", path.stem.lower())) or "model"


def read_model(path: Path, sizes: Mapping[str, int]) -> ImportedModel:
    """Each size that the file leaves symbolic stays dynamic, unless `sizes` gives it a value."""
    with compiling(str(path)):
        model = _READERS[path.suffix.lower()](path, sizes)
    return replace(model, graph=replace(model.graph, name=name_of(path)))


def run_model(path: Path, inputs: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """The inputs that it updates, and then its outputs, by the file's names for them."""
    if _READERS[path.suffix.lower()] is _read_onnx:  # which can also specialise on an input's values
        network = Model(path, settings)
        results = network(**inputs)
        return dict(zip(network.outputs, results if isinstance(results, tuple) else [results], strict=True))
    model = read_model(path, {})
    taken = [tensor.name for tensor in model.graph.inputs if tensor.name not in model.weights]
    own_names = dict(zip(model.names, taken, strict=False))
    if inputs.keys() != own_names.keys():
        raise CallError(f"the model takes {', '.join(own_names)}, but was given {', '.join(inputs) or 'nothing'}")
    operator = GraphOperator(model.graph, settings).with_weights(model.weights)
    found = named_results(operator, {own_names[name]: value for name, value in inputs.items()})
    names = dict(zip([*taken, *operator.outputs], model.names, strict=True))
    return {names[name]: array for name, array in found.items()}


def _pattern(name: str, shape: Sequence[Index]) -> Pattern:
    """A dimension such as `2 * n` gets a name of its own, and the graph requires that it fits the others."""
    return tuple(
        size.constant if not size.terms else str(size) if size.atom in size.symbols else f"{name}_{axis}"
        for axis, size in enumerate(shape)
    )


def _read_onnx(path: Path, sizes: Mapping[str, int]) -> ImportedModel:
    with needing_onnx():
        from akg.importers.onnx.reading import own_name, read
        from akg.importers.onnx.translation import Inconclusive, NeedsArguments, translate

    network = replace(read(path), file=path.name)  # a build is the same wherever its model lies
    fixed: dict[str, int] = {}

    def dimension(size: int | str, own_name: str | None) -> int | str:
        if isinstance(size, int):
            return size
        for name in (size, _as_identifier(size), _as_identifier(own_name or size)):
            if name in sizes:
                return fixed.setdefault(name, sizes[name])
        return own_name or size

    def shapes(has_own_names: bool) -> list[Pattern]:
        return [
            tuple(
                dimension(n, own_name(each.name, axis) if has_own_names else None) for axis, n in enumerate(each.shape)
            )
            for each in network.inputs
        ]

    try:
        try:
            translation = translate(network, shapes(has_own_names=False))
        except Inconclusive:  # the file may use one name for sizes that differ
            translation = translate(network, shapes(has_own_names=True))
    except NeedsArguments as need:
        if need.inputs:
            raise
        names = sorted({_as_identifier(str(shapes(False)[number][axis])) for number, axis in need.dimensions})
        fix = "give the size a value with " + " ".join(f"--size {name}=N" for name in names)
        raise NeedsSizes([replace(need.diagnostics[0], fix=fix)]) from None
    names = [*(each.name for each in network.inputs), *network.outputs]
    return ImportedModel(translation.graph, translation.weights, names, fixed, network.has_external_data)


def _read_exported(path: Path, sizes: Mapping[str, int]) -> ImportedModel:
    try:
        from akg.importers.pytorch.exported.translation import translate_file
    except ModuleNotFoundError as error:
        raise Error(f"{path} needs the package {error.name}: pip install 'akg[torch]'") from None

    model = translate_file(path)
    weights = {name: Weight(array, is_private=True) for name, array in model.weights.items()}
    fixed = {size.name: sizes[size.name] for size in model.graph.sizes if size.name in sizes}
    return ImportedModel(model.graph, weights, model.names, fixed)


def _as_identifier(size: str) -> str:
    return re.sub(r"\W", "_", size, flags=re.ASCII)


_READERS: dict[str, Callable[[Path, Mapping[str, int]], ImportedModel]] = {".onnx": _read_onnx, ".pt2": _read_exported}
