"""The ONNX graph of a seed."""

from dataclasses import dataclass
from random import Random

import onnx
from generated.onnx_graphs import layers, operations, shapes
from generated.onnx_graphs.draft import FLOATS, INTEGERS, Draft

_FREQUENCIES = operations.FREQUENCIES | shapes.FREQUENCIES | layers.FREQUENCIES
_CHANGING_SIZES = [(9, 3, 5), (3, 4, 5), (7, 2, 12), (10, 6, 1), (1, 4, 8), (4, 8, 6), (6, 1, 3)]


@dataclass
class Graph:
    model: onnx.ModelProto
    calls: list  # for each call, the inputs by name

    def __str__(self):
        lines = [onnx.printer.to_text(self.model)]
        for number, call in enumerate(self.calls):
            lines += [
                f"# call {number}",
                *(f"{name} = np.array({x.tolist()}, '{x.dtype}')" for name, x in call.items()),
            ]
        return "\n".join(lines)


def generate(seed):
    random = Random(seed)
    draft = Draft(random, calls=random.choice([1, 3, 3]))
    draft.operands.append(draft.new_input(_first_shapes(draft), random.choice([*FLOATS, *FLOATS, *INTEGERS])))
    length = random.randint(3, 8)
    while len(draft.operands) <= length:
        draft.attempt(random.choices(list(_FREQUENCIES), list(_FREQUENCIES.values()))[0])
    measuring = ("Shape", "Size")
    read = {name for node in draft.nodes if node.op_type not in measuring for name in node.input}
    results = [each for each in draft.operands[1:] if each.name not in read or random.random() < 0.15]
    model, values = draft.model(results), {each.name: each for each in draft.values}
    onnx.checker.check_model(model, full_check=True)
    calls = [{each.name: values[each.name].examples[call] for each in draft.inputs} for call in range(draft.calls)]
    return Graph(model, calls)


def _first_shapes(draft):
    rank = draft.one_of(1, 2, 2, 2, 3, 3, 4, 4)
    axes = [[draft.one_of(1, 2, 3, 4, 5, *[6, 8, 19] * (rank < 3))] * draft.calls for _ in range(rank)]
    for _ in range(draft.one_of(1, 2) if draft.calls > 1 else 0):
        axes[draft.random.randrange(rank)] = draft.one_of(*_CHANGING_SIZES)
    return list(zip(*axes, strict=True))
