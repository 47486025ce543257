"""An imported graph against ONNX's reference."""

import numpy as np
from generated.onnx_graphs import oracle
from generated.rounding import differences

import akg


def _as_arrays(outputs):
    arrays = {name: np.asarray(each) for name, each in outputs.items()}
    return {name: (x.dtype.name, x.astype(np.float64) if x.dtype.kind == "f" else x) for name, x in arrays.items()}


def faults(graph, load=akg.from_onnx):
    """What differs from the reference, by its place. A refusal is a fault."""
    try:
        function, found = load(graph.model), {}
    except Exception as error:
        return {f"import, {type(error).__name__}": str(error)}
    names = [each.name for each in graph.model.graph.output]
    for number, call in enumerate(graph.calls):

        def expected(random=None, call=call):
            return _as_arrays(oracle.run(graph.model, call, random))

        try:
            outputs = function(**{name: x.copy() for name, x in call.items()})
        except Exception as error:
            found[f"call {number}, {type(error).__name__}"] = str(error)
            continue
        got = dict(zip(names, outputs if len(names) > 1 else [outputs], strict=True))
        wrong = differences(_as_arrays(got), expected(), expected)
        found |= {f"call {number}, {name}": text for name, text in wrong.items()}
    return found


def check(graph, load=akg.from_onnx):
    if found := faults(graph, load):
        raise AssertionError("".join(f"{place}: {text}\n" for place, text in found.items()) + f"\n{graph}")
