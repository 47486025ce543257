"""A graph while it is written. Each new node is checked and evaluated on every call, and kept if it is sound."""

from dataclasses import dataclass

import numpy as np
import onnx
from generated.onnx_graphs.oracle import OPSET, evaluate
from generated.rounding import LARGEST
from onnx import helper, numpy_helper

FLOATS = ["float32"] * 3 + ["float16"] * 2 + ["float64"]
INTEGERS = ["int64", "int64", "int32", "int32", "uint8", "int8"]
_MOST_ELEMENTS = 4000


class Misfit(Exception):
    """The operation does not suit the values at hand."""


def require(condition):
    if not condition:
        raise Misfit


def tensor_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclass(eq=False)
class Value:
    name: str
    examples: list  # what it is in each call
    exact: bool = True  # no rounding reaches it, so a comparison of it has one right answer

    @property
    def dtype(self):
        return self.examples[0].dtype

    @property
    def rank(self):
        return self.examples[0].ndim

    @property
    def shapes(self):
        return [each.shape for each in self.examples]

    def least_size(self, axis):
        return min(shape[axis] for shape in self.shapes)

    def fixed_size(self, axis):
        require(len({shape[axis] for shape in self.shapes}) == 1)
        return self.shapes[0][axis]


class Draft:
    def __init__(self, random, calls):
        self.random, self.calls = random, calls
        self.inputs, self.initializers, self.nodes = [], [], []
        self.values = []  # all of them
        self.operands = []  # those that later operations choose from

    def attempt(self, operation):
        """Adds the operation to the graph, or else leaves no trace."""
        lists = [self.inputs, self.initializers, self.nodes, self.values]
        lengths = list(map(len, lists))
        try:
            self.operands.append(operation(self))
        except Misfit:
            for each, length in zip(lists, lengths, strict=True):
                del each[length:]

    def one_of(self, *choices):
        return self.random.choice(choices)

    def pick(self, ranks=range(6), kinds="fiub", exact=False):
        """A value, most often a recent one. The kinds of type are NumPy's."""
        found = [x for x in self.operands if x.rank in ranks and x.dtype.kind in kinds and x.exact >= exact]
        require(found)
        return self.random.choices(found, [2**age for age in range(len(found))])[0]

    def axis(self, value):
        return self.random.randrange(-value.rank, value.rank)

    def elements(self, dtype):
        """The values that one tensor draws from. Most are few and coarse, so that there are ties and exact sums."""
        if (dtype := np.dtype(dtype)).kind == "b":
            return [False, True]
        if dtype.kind == "f":
            quarters = [each / 4 for each in range(-10, 11)]
            return self.one_of(quarters, quarters, [0.3, -0.3, 0.1, 1], [self.random.gauss(0, 1) for _ in range(99)])
        limits = np.iinfo(dtype)
        large = self.one_of([], [], [100, 2**24 + 1, 2**24 + 3] * 3, [limits.max, limits.min + 1, 2**53 + 1])
        return [each for each in [*range(-4, 8), *large] if limits.min <= each <= limits.max]

    def _array(self, shape, dtype, values):
        require(0 < np.prod(shape) <= _MOST_ELEMENTS)
        return np.array(self.random.choices(values, k=int(np.prod(shape))), dtype).reshape(shape)

    def _value(self, prefix, examples, exact=True):
        self.values.append(Value(f"{prefix}{len(self.values)}", examples, exact))
        return self.values[-1]

    def new_input(self, shapes, dtype, values=None):
        """With a shape for each call, and if given, the values to draw from in each."""
        pairs = zip(shapes, values or [self.elements(dtype)] * self.calls, strict=True)
        value = self._value("x", [self._array(shape, dtype, pool) for shape, pool in pairs])
        dimensions = [self._dimension(sizes) for sizes in zip(*shapes, strict=True)]
        self.inputs.append(helper.make_tensor_value_info(value.name, tensor_type(dtype), dimensions))
        return value

    def _dimension(self, sizes):
        """Sizes that are equal in every call mostly share a name, but may have two, or none."""
        if len(set(sizes)) == 1:
            return int(sizes[0])
        name = "_".join(map(str, sizes))
        return self.one_of(*[f"n{name}"] * 4, f"m{name}", None)

    def new_weight(self, shape, dtype, values=None):
        return self.constant(self._array(shape, dtype, values or self.elements(dtype)), dtype)

    def constant(self, numbers, dtype="int64"):
        value = self._value("c", [np.array(numbers, dtype)] * self.calls)
        self.initializers.append(numpy_helper.from_array(value.examples[0], value.name))
        return value

    def node(self, kind, *operands, outputs=1, **attributes):
        """Gives one of its results. Operands that are lists or numbers become int64 initializers."""
        operands = [each if isinstance(each, Value) else self.constant(each) for each in operands]
        names = [f"v{len(self.values) + n}" for n in range(outputs)]
        self.nodes.append(node := helper.make_node(kind, [each.name for each in operands], names, **attributes))
        try:
            self.inferred()
            runs = [evaluate(node, [each.examples[call] for each in operands]) for call in range(self.calls)]
        except (onnx.shape_inference.InferenceError, ValueError, IndexError, TypeError, RuntimeError) as error:
            raise Misfit from error
        exact = all(each.exact for each in operands) and not any(rounded for _, rounded in runs)
        results = [self._value("v", [arrays[n] for arrays, _ in runs], exact) for n in range(outputs)]
        for array in [array for arrays, _ in runs for array in arrays]:
            require(0 < array.size <= _MOST_ELEMENTS and array.ndim < 6)
            require(array.dtype.kind != "f" or (np.abs(array) <= LARGEST).all())
        return self.one_of(*results)

    def model(self, results=()):
        outputs = [helper.make_tensor_value_info(y.name, tensor_type(y.dtype), [None] * y.rank) for y in results]
        graph = helper.make_graph(self.nodes, "generated", self.inputs, outputs, self.initializers)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)])

    def inferred(self):
        return onnx.shape_inference.infer_shapes(self.model(), check_type=True, strict_mode=True)
