"""LSTM, GRU and RNN, as calls of the library's loops."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from akg.dsl.graph import movement
from akg.dsl.graph.builder import SourceError, Value
from akg.dsl.graph.sizes import exact_quotient
from akg.dsl.graph.terms import Term, where
from akg.dsl.ir.types import Type
from akg.importers.onnx.builder import Converter, OnnxBuilder
from akg.importers.onnx.movement import reshape
from akg.importers.onnx.tensors import Unsupported


@dataclass(frozen=True)
class _Cell:
    gates: Sequence[int]  # for each gate of the library's, which are in PyTorch's order, the number of ONNX's
    activations: dict[str, str]  # the library's parameters, with their defaults
    states: Sequence[str]


_CELLS = {
    "LSTM": _Cell((0, 2, 3, 1), {"gate": "sigmoid", "candidate": "tanh", "output": "tanh"}, ("h", "c")),
    "GRU": _Cell((1, 0, 2), {"gate": "sigmoid", "candidate": "tanh"}, ("h",)),
    "RNN": _Cell((0,), {"activation": "tanh"}, ("h",)),
}
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}  # whether each runs backwards
_ACTIVATIONS = ("relu", "sigmoid", "softplus", "softsign", "tanh")


def _part(x: Value, number: int) -> Value:
    return x.graph.view(x.shape[1:], lambda *at: x[(number, *at)], x.type)


def _reordered(x: Value, gates: Sequence[int]) -> Value:
    size = exact_quotient(x.shape[0], len(gates))
    return movement.concatenate([movement.narrow(x, 0, gate * size, size) for gate in gates], 0)


def _stacked(graph: OnnxBuilder, parts: Sequence[Value], axis: int) -> Value:
    shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
    return movement.concatenate([reshape(graph, part, shape) for part in parts], axis)


def _layer(
    cell: _Cell,
    graph: OnnxBuilder,
    x: Value,
    weight: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    *rest: Value | None,
    direction: str,
    layout: int = 0,
    hidden_size: int | None = None,
    activations: list[str] | None = None,
    activation_alpha: Any = None,
    activation_beta: Any = None,
    clip: float | None = None,
    input_forget: int = 0,
    linear_before_reset: int = 0,
) -> list[Value]:
    """The supported activations take no alpha or beta."""
    directions, size = _DIRECTIONS[direction], recurrence.shape[-1]
    names = [name.lower() for name in activations or [*cell.activations.values()] * len(directions)]
    if input_forget or not set(names) <= set(_ACTIVATIONS):
        raise Unsupported(f"coupled gates, and activations other than {', '.join(_ACTIVATIONS)}, are not supported")
    if any(each.rank != 3 for each in (x, weight, recurrence)) or hidden_size not in (None, size):
        raise SourceError("the input and the weights must have rank 3, and the weights must match the hidden size")
    *initial, peephole = [*rest, None, None, None][: len(cell.states) + 1]
    if layout:
        x, initial = movement.transpose(x, [1, 0, 2]), [s and movement.transpose(s, [1, 0, 2]) for s in initial]
    for each in filter(None, (weight, recurrence, bias, peephole, *initial)):
        graph.require_equal(
            each.shape[0], len(directions), f"its weights and states must be for the direction {direction}"
        )
    (steps, batch, _), width, results = x.shape, len(cell.gates) * size, []
    if bias:
        graph.require_equal(bias.shape[1], 2 * width, f"the bias must have {2 * width} elements for each direction")
    for number, is_reversed in enumerate(directions):
        tensors = [_part(weight, number), _part(recurrence, number)]
        tensors += [movement.narrow(_part(bias, number), 0, start, width) for start in (0, width)] if bias else []
        chosen = zip(cell.activations.items(), names[number * len(cell.activations) :], strict=False)
        named: dict[str, Any] = {key: name for (key, default), name in chosen if name != default}
        named |= {key: state and _part(state, number) for key, state in zip(cell.states, initial, strict=True)}
        named |= {"lengths": lengths, "reverse": is_reversed or None, "clip": clip}
        named |= {"peephole": peephole and _reordered(_part(peephole, number), (0, 2, 1))}
        named |= {"reset_after": False if graph.kind == "GRU" and not linear_before_reset else None}
        kinds = [(x.type, (steps, batch, size))] + [(x.type, (batch, size))] * len(cell.states)
        weights = [_reordered(each, cell.gates) for each in tensors]
        results.append(graph.call_for(kinds, graph.kind.lower(), x, *weights, **named))
    sequences, *states = zip(*results, strict=True)
    y, finals = _stacked(graph, sequences, 1), [_stacked(graph, each, 0) for each in states]
    if lengths:
        finals = [_zero_where_empty(graph, each, lengths) for each in finals]
    if layout:
        return [movement.transpose(y, [2, 0, 1, 3]), *(movement.transpose(each, [1, 0, 2]) for each in finals)]
    return [y, *finals]


def _zero_where_empty(graph: OnnxBuilder, state: Value, lengths: Value) -> Value:
    """As in ONNX Runtime, a sequence of no steps does not hand on its initial state."""

    def element(direction: Term, row: Term, unit: Term) -> Term:
        return where(lengths[row].to(Type.I64) > 0, state[direction, row, unit], 0)

    return graph.define(state.shape, element, state.type)


CONVERTERS: dict[str, Converter] = {kind: functools.partial(_layer, cell) for kind, cell in _CELLS.items()}
