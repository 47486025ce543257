"""ONNX's reference evaluator, run node by node.

Each node computes in float64 and is rounded once, since the reference would add up float16 in float16. A few operators
are written here, because the reference departs from the specification (and from ONNX Runtime) in them.
"""

import numpy as np
from generated.rounding import noise, on_grid
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

OPSET = 21
# These only move, choose or make up values.
_NEVER_ROUND = """
Abs Ceil Clip Concat ConstantOfShape DepthToSpace Expand Flatten Floor Gather GatherElements GatherND GlobalMaxPool
Identity Max MaxPool Min Neg Pad ReduceMax ReduceMin Relu Reshape Round Sign Slice SpaceToDepth Split Squeeze Tile
Transpose Trilu Unsqueeze Where
"""
_ARITHMETIC = "Add CumSum Div MatMul Mul Range ReduceSum ScatterElements Sub"


def _slice(x, starts, ends, axes, steps):
    """Going backwards from before the first element, ONNX starts at the first element, where NumPy takes nothing."""
    for start, end, axis, step in zip(*(each.tolist() for each in (starts, ends, axes, steps)), strict=True):
        x = x.take(np.arange(x.shape[axis])[max(start, -x.shape[axis]) : end : step], axis)
    return x


def _pad(x, pads, value=0, mode=b"constant"):
    """The reference cannot crop."""
    pairs = list(zip(pads[: x.ndim], pads[x.ndim :], strict=True))
    x = x[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)]
    return np.pad(x, np.maximum(pairs, 0), mode.decode(), **({"constant_values": value} if mode == b"constant" else {}))


def _gemm(a, b, c=0, *, alpha, beta, transA, transB):
    """The reference takes integers through floats."""
    product = (a.T if transA else a) @ (b.T if transB else b)
    return product * a.dtype.type(alpha) + c * a.dtype.type(beta)


def _gather_elements(x, index, *, axis):
    """The reference wants the index to span all the other axes."""
    spans = [slice(None) if n == axis % x.ndim else slice(size) for n, size in enumerate(index.shape)]
    return np.take_along_axis(x[tuple(spans)], index, axis)


_CORRECTIONS = {"Slice": _slice, "Pad": _pad, "Gemm": _gemm, "GatherElements": _gather_elements}


def _is_float(array):
    return array.dtype.kind == "f"


def _compute(node, operands):
    if node.op_type in _CORRECTIONS:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        return [_CORRECTIONS[node.op_type](*operands, **attributes)]
    evaluator = ReferenceEvaluator(node, opsets={"": OPSET})
    results = evaluator.run(None, dict(zip(node.input, operands, strict=True)))
    if node.op_type.startswith(("Reduce", "CumSum")):  # NumPy widens some sums of integers
        return [np.asarray(results[0]).astype(operands[0].dtype)]
    return results


def evaluate(node, operands, random=None):
    """The node's results, and whether any was rounded. With a random generator, a rounding is disturbed."""

    def disturbed(values, dtype, scale=0.0):
        return values + noise(values, dtype.name, random, scale)

    wide = [each.astype(np.float64) if _is_float(each) else each for each in operands]
    floats = [each for each in operands if _is_float(each)]
    with np.errstate(all="ignore"):
        results = [np.asarray(each) for each in _compute(node, wide)]
        if not _is_float(first := results[0]):
            return results, False
        dtype = first.dtype if node.op_type in ("Cast", "ConstantOfShape") else floats[0].dtype
        is_arithmetic = node.op_type in _ARITHMETIC.split()
        if node.op_type == "Cast":
            rounds = not np.array_equal(first.astype(np.float64), wide[0])
        elif is_arithmetic:
            rounds = not (all(map(on_grid, [first, *floats])) and np.array_equal(first, first.astype(dtype)))
        else:
            rounds = node.op_type not in _NEVER_ROUND.split()
        if rounds and random is not None:
            if node.op_type != "Mod":  # noise on its operands would allow any result
                wide = [disturbed(x, y.dtype) if _is_float(x) else x for x, y in zip(wide, operands, strict=True)]
            scale = 0.0 if is_arithmetic else max([1.0, *(float(np.abs(each).max()) for each in floats)])
            results = [disturbed(np.asarray(_compute(node, wide)[0], np.float64), dtype, scale)]
        return [np.asarray(each, dtype) if _is_float(each) else each for each in results], rounds


def run(model, inputs, random=None):
    """The outputs by name."""
    values = inputs | {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    for node in model.graph.node:
        results, _ = evaluate(node, [values[name] for name in node.input], random)
        values.update(zip(node.output, results, strict=True))
    return {each.name: values[each.name] for each in model.graph.output}
