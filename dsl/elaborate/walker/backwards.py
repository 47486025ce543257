"""Elaborates an operator's `backward` block into the marks of `dsl/ir/marks.py`."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace

from akg.dsl.elaborate.frame import CallFrame, NeedsStatements
from akg.dsl.elaborate.walker import signature, statements
from akg.dsl.errors import CompileError
from akg.dsl.ir import marks
from akg.dsl.ir.expression import Apply, Expression, Reduction, constant
from akg.dsl.ir.program import Branch, Statement
from akg.dsl.ir.traversal import walk
from akg.dsl.ir.types import Type
from akg.dsl.sema.values import Array, TensorVariable, compute_type, element_of, expression_of
from akg.dsl.syntax import nodes


def with_own_backward(
    frame: CallFrame, operator: nodes.Operator, block: nodes.Backward, results: list[Array]
) -> list[Array]:
    """The operator's results, marked so that their gradients pass through the block instead of the body."""
    outputs = dict(zip(frame.outputs, results, strict=True))
    floats = {name: result for name, result in outputs.items() if result.type.is_float}
    inputs = {parameter.name: view for parameter in operator.parameters if (view := _float_input(frame, parameter))}
    if not (floats and inputs):
        return results
    with frame.builder.setting(span=block.span):
        marked = (_on_elements if frame.is_inlined else _on_tensors)(frame, block, inputs, floats)
    return list((outputs | marked).values())


def _float_input(frame: CallFrame, parameter: nodes.Parameter) -> Array | None:
    """Broadcast to the operator's `...`. The gradient has that shape too, and the chain rule sums it."""
    variable = frame.names.get(parameter.name)
    if not (isinstance(variable, TensorVariable) and variable.view.type.is_float and parameter.annotation):
        return None
    shape = signature.declared_shape(frame, parameter.annotation)
    return Array(variable.view.type, shape, lambda at: expression_of(element_of(variable.view, at)))


def _on_tensors(
    frame: CallFrame, block: nodes.Backward, inputs: Mapping[str, Array], results: Mapping[str, Array]
) -> dict[str, Array]:
    builder, body = frame.builder, list[Statement]()
    number = constant(builder.step(), Type.I64)  # it keeps CSE from joining the results of two calls
    declared = {name: builder.store(_marked(each, marks.DECLARED, number), name) for name, each in results.items()}
    with builder.setting(statements=body):
        seeds = {
            name: builder.store(_marked(each, marks.GRADIENT_OF), f"grad_{name}") for name, each in declared.items()
        }
        for name, gradient in _run(frame, block, inputs, declared, seeds).items():
            builder.store(_passed_back(inputs[name], gradient), f"{name}.passed")
    builder.statements.append(Branch(marks.BACKWARD, tuple(body), ()))
    return declared


def _on_elements(
    frame: CallFrame, block: nodes.Backward, inputs: Mapping[str, Array], results: Mapping[str, Array]
) -> dict[str, Array]:
    """Only one result at a time has a gradient here, which is right if the block is linear in them."""
    declared = {}
    for name, result in results.items():
        type = compute_type(result.type)
        seed = Apply(marks.SEED, (constant(frame.builder.step(), Type.I64),), type)
        seeds = {other: _single(each, constant(0, compute_type(each.type))) for other, each in results.items()}
        gradients = _run(frame, block, inputs, results, seeds | {name: _single(result, seed)})
        pairs = [part.at(()) for input, gradient in gradients.items() for part in (inputs[input], gradient)]
        if any(isinstance(node, Reduction) and seed in walk(node) for node in walk(*pairs)):
            raise NeedsStatements  # a later pass may move the reduction away from the result that the seed belongs to
        declared[name] = _single(result, marks.marked(marks.OWN_RULE, result.at(()), seed, *pairs))
    return declared


def _run(
    frame: CallFrame,
    block: nodes.Backward,
    inputs: Mapping[str, Array],
    results: Mapping[str, Array],
    seeds: Mapping[str, Array],
) -> dict[str, Array]:
    """Gives the gradient of each input. The block reads the operator's locals, and writes only its own."""
    builder, known = frame.builder, len(frame.builder.diagnostics)
    forward = {
        name: replace(value, writable=False) if isinstance(value, TensorVariable) else value
        for name, value in frame.names.items()
    }
    given = {**results, **{f"grad_{name}": seed for name, seed in seeds.items()}}
    inner = replace(
        frame, names=ChainMap(forward | {name: TensorVariable(view, False) for name, view in given.items()})
    )
    written = nodes.assigned_in(block)
    for target in (target for target in nodes.writes_in(block) if target.name in inner.names):
        raise CompileError.at(
            target.span, f"`{target.name}` is read-only in a `backward` block", "write to a new local"
        )
    for name, view in inputs.items():
        if f"grad_{name}" not in written:
            fix = f"assign `grad_{name}`, with 0 if there is none"
            raise CompileError.at(block.span, f"this block gives `{name}` no gradient", fix)
        statements.declare_tensor(inner, f"grad_{name}", view.type, view.shape)
    statements.run_block(inner, block.body)
    if errors := builder.diagnostics[known:]:
        del builder.diagnostics[known:]
        raise CompileError(errors)
    gradients = {name: nodes.Parameter(block.span, f"grad_{name}", False, None, None) for name in inputs}
    return {name: statements.result_of(inner, gradient) for name, gradient in gradients.items()}


def _marked(array: Array, mark: str, *others: Expression) -> Array:
    return Array(array.type, array.shape, lambda at: marks.marked(mark, array.at(at), *others))


def _passed_back(input: Array, gradient: Array) -> Array:
    return Array(input.type, input.shape, lambda at: marks.marked(marks.PASS_BACK, input.at(at), gradient.at(at)))


def _single(like: Array, element: Expression) -> Array:
    return Array(like.type, (), lambda _: element)
