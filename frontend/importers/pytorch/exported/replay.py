"""Runs a file's graph node by node on fake tensors, so that PyTorch can trace it down to the operators that we have."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._export.serde import serialize
from torch.fx import traceback
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from akg.dsl.errors import CompileError, Error, Span
from akg.importers.pytorch.exported.archive import tagged

_ARITHMETIC = "add and_ eq floordiv ge gt le lshift lt mod mul ne neg or_ pos pow rshift sub truediv"
_ON_SIZES = "sym_float sym_int sym_ite sym_max sym_min sym_not"
_POSITIONAL = 1  # a kind of argument


def _with_autocast(_: str, dtype: Any, enabled: bool, __: Any, body: Callable[..., Any], *operands: Any) -> Any:
    with torch.autocast("cpu", dtype, enabled):
        return body(*operands)


# All that a file may call, besides ATen's operators.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"_operator.{name}": getattr(operator, name) for name in _ARITHMETIC.split()},
    **{f"torch.{name}": getattr(torch, name) for name in _ON_SIZES.split()},
    "torch._sym_sqrt": torch.sym_sqrt,
    "math.trunc": math.trunc,
    "torch.ops.aten._assert_scalar.default": lambda condition, _: torch._check(condition),
    "torch.ops.aten._assert_tensor_metadata.default": lambda *_, **__: None,
    "torch.ops.higher_order.wrap_with_autocast": _with_autocast,
    "torch.ops.higher_order.wrap_with_set_grad_enabled": lambda _, body, *operands: body(*operands),
}

_CONSTANTS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("as_int", "as_ints", "as_bool", "as_bools", "as_string", "as_strings"), lambda value: value),
    "as_none": lambda _: None,
    "as_float": float,  # infinities and NaN are strings
    "as_floats": lambda values: list(map(float, values)),
    "as_scalar_type": serialize.deserialize_scalar_type,
    "as_layout": serialize._SERIALIZE_TO_TORCH_LAYOUT.__getitem__,
    "as_memory_format": serialize._SERIALIZE_TO_TORCH_MEMORY_FORMAT.__getitem__,
    "as_device": lambda _: torch.device("cpu"),  # wherever the model was when it was exported
}
_NUMBERS = ("as_sym_int", "as_sym_bool", "as_sym_float", "as_optional_tensor")
_LISTS = ("as_tensors", "as_optional_tensors", "as_sym_ints", "as_sym_bools", "as_sym_floats")


class Replay:
    """One run of a graph. `file` is for errors."""

    def __init__(self, graph: Mapping[str, Any], file: str) -> None:
        self._graph, self._file = graph, file
        self._values: dict[str, Any] = {}

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        for declared, value in zip(self._graph["inputs"], inputs, strict=True):
            self._define(declared, value)
        for node in self._graph["nodes"]:
            place = Span.of_place(f"{self._file}: node {node.get('name') or ''} ({node['target']})")
            try:
                self._run_node(node, place)
            except Error:
                raise
            except GuardOnDataDependentSymNode:
                raise CompileError.at(place, "it depends on a size or a number that comes from data") from None
            except Exception as error:
                cause = str(error).partition("\n")[0]
                raise CompileError.at(place, f"PyTorch cannot trace it ({type(error).__name__}: {cause})") from None
        return list(map(self._value, self._graph["outputs"]))

    def _run_node(self, node: Mapping[str, Any], place: Span) -> None:
        target = node["target"]
        if (function := _FUNCTIONS.get(target) or _aten_operator(target)) is None:
            raise CompileError.at(place, "akg has no such operator")
        positional, named = [], {}
        for argument in node["inputs"]:
            if argument["kind"] == _POSITIONAL or not argument["name"]:
                positional.append(self._value(argument["arg"]))
            else:
                named[argument["name"]] = self._value(argument["arg"])
        traceback.set_stack_trace([node["metadata"].get("stack_trace", "")])
        result, outputs = function(*positional, **named), node["outputs"]
        is_whole = len(outputs) == 1 and (tagged(outputs[0])[0] in _LISTS or not isinstance(result, list | tuple))
        for declared, value in zip(outputs, [result] if is_whole else result or (), strict=True):
            self._define(declared, value)

    def _define(self, declared: Mapping[str, Any], value: Any) -> None:
        match tagged(declared):
            case "as_tensors", tensors:
                self._values.update(zip([tensor["name"] for tensor in tensors], value, strict=True))
            case _, {"name": name} | {"as_name": name}:
                self._values[name] = value

    def _value(self, argument: Mapping[str, Any]) -> Any:
        match tagged(argument):
            case ("as_tensor", {"name": name}) | ("as_name", name) | ("name", name):
                return self._values[name]
            case "as_graph", {"graph": body}:
                return lambda *operands: Replay(body, self._file).run(operands)
            case kind, value if kind in _NUMBERS:
                return self._value(value)
            case kind, values if kind in _LISTS:
                return list(map(self._value, values))
            case kind, value if kind in _CONSTANTS:
                return _CONSTANTS[kind](value)
        raise TypeError(f"akg has no arguments of the kind {tagged(argument)[0]}")


def _aten_operator(target: str) -> Any:
    """Only one of the dispatcher, where fake tensors keep it from running. TorchScript adds others, such as `save`."""
    match target.split("."):
        case ["torch", "ops", "aten" | "prims" as namespace, name, overload]:
            if torch._C._dispatch_has_kernel(f"{namespace}::{name}.{overload}".removesuffix(".default")):
                return getattr(getattr(getattr(torch.ops, namespace), name), overload)
    return None
