"""Recurrent layers and their gradients, as calls of the library's loops."""

from __future__ import annotations

from typing import Any

from akg.dsl.graph.builder import Value
from akg.importers.pytorch.aten.table import lowers_own
from akg.importers.pytorch.context import Context
from akg.importers.pytorch.recurrent import recurrent_layer, recurrent_layer_backward


def _call(context: Context, cell: str, suffix: str, reverse: bool, *tensors: Value) -> list[Value]:
    name, _, activation = cell.partition("_")
    named: dict[str, Any] = {"reverse": reverse} | ({"activation": activation} if activation else {})
    return context.graph.call_for(context.results, name + suffix, *tensors, **named)


@lowers_own(recurrent_layer)
def _layer(context: Context, cell: str, reverse: bool, x: Value, weights: Any, states: Any) -> list[Value]:
    return _call(context, cell, "", reverse, x, *weights, *states)


@lowers_own(recurrent_layer_backward)
def _backward(
    context: Context, cell: str, reverse: bool, gradients: Any, y: Value, x: Value, weights: Any, states: Any
) -> list[Value]:
    return _call(context, cell, "_backward", reverse, *gradients, y, x, *weights, *states)
