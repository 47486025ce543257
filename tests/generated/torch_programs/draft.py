"""A program while it is written. Each new line is tried in eager PyTorch on every call, and kept if it is sound."""

import re
from dataclasses import dataclass

from generated.rounding import LARGEST
from generated.torch_programs.noise import Noise
from generated.torch_programs.program import IMPORTS, is_weight, twin
from generated.torch_programs.tensors import LAYOUTS, TYPES, elements, random_tensor

_MOST_ELEMENTS = 6000


class Misfit(Exception):
    """The operation does not suit the values at hand."""


def require(condition):
    if not condition:
        raise Misfit


@dataclass
class Value:
    name: str
    examples: list  # what it is in each call
    exact: bool = True  # no rounding reaches it, so a comparison of it has one right answer
    writable: bool = True

    def __str__(self):
        return self.name

    @property
    def dtype(self):
        return self.examples[0].dtype

    @property
    def rank(self):
        return self.examples[0].dim()

    @property
    def shapes(self):
        return [tuple(each.shape) for each in self.examples]

    def fixed_size(self, axis):
        require(len({shape[axis] for shape in self.shapes}) == 1)
        return self.shapes[0][axis]


class Draft:
    def __init__(self, random, program):
        self.random, self.program, self.values = random, program, []
        self.indexings = []  # each index tensor, the size of its axis in the first call, and the result

    def attempt(self, operation):
        """Adds the operation to the program, or else leaves no trace."""
        values, lines = list(self.values), list(self.program.lines)
        calls = [dict(call) for call in self.program.calls]
        try:
            operation(self)
        except Misfit:
            self.values, self.program.lines, self.program.calls = values, lines, calls

    def one_of(self, *choices):
        return self.random.choice(choices)

    def pick(self, ranks=range(6), floating=False, exact=False, where=lambda value: True):
        """A value, most often a recent one."""
        found = [each for each in self.values if each.rank in ranks and each.exact >= exact and where(each)]
        found = [each for each in found if each.dtype.is_floating_point >= floating]
        require(found)
        return self.random.choices(found, [2**age for age in range(len(found))])[0]

    def axis(self, value):
        return self.random.randrange(-value.rank, value.rank)

    def new_input(self, shapes, dtype=None, values=None):
        """With a shape for each call, and if given, the values to draw from in each."""
        dtype, layout = dtype or self.one_of(*TYPES), self.one_of(*LAYOUTS)
        pairs = zip(shapes, values or [elements(self.random, dtype)] * len(shapes), strict=True)
        tensors = [random_tensor(self.random, shape, dtype, pool, layout) for shape, pool in pairs]
        return self._declare("x", tensors, learns=self.random.random() < 0.8, writable=values is None)

    def new_weight(self, shape, dtype, values=None, kind=None):
        """Unless weights are frozen, one element changes from call to call."""
        values, kind = values or elements(self.random, dtype), kind or self.one_of("w", "w", "b")
        first = random_tensor(self.random, shape, dtype, values, self.one_of("dense", "dense", "transposed"))
        tensors = [twin(first) for _ in self.program.calls]
        for tensor in [] if self.program.freeze else tensors[1:]:
            tensor[tuple(map(self.random.randrange, shape))] = self.random.choice(values)
        return self._declare(f"self.{kind}", tensors, learns=kind == "w", writable=not self.program.freeze)

    def _declare(self, prefix, tensors, learns, writable):
        require(all(0 < tensor.numel() <= _MOST_ELEMENTS for tensor in tensors))
        value = Value(f"{prefix}{len(self.values)}", tensors, writable=writable)
        for call, tensor in zip(self.program.calls, tensors, strict=True):
            call[value.name] = tensor.requires_grad_(learns and self.program.gradients and tensor.is_floating_point())
        self.values.append(value)
        return value

    def let(self, expression, *, exact=None, overlaps=False, context=""):
        """Names a new value. In a view that `overlaps`, elements share memory, and a write has no one meaning."""
        name = f"v{len(self.values)}"
        examples, found_exact = self._append(f"{context}{name} = {expression}", name)
        require(examples[0].numel() and examples[0].dim() < 6)
        require(all(each.numel() <= _MOST_ELEMENTS and each.dim() == examples[0].dim() for each in examples))
        is_view = examples[0]._is_view() or any(cast in expression for cast in (".to(", ".contiguous(", ".flatten("))
        writable = not overlaps and (not is_view or all(each.writable for each in self.mentioned(expression)))
        self.values.append(Value(name, examples, found_exact if exact is None else exact, writable))
        return self.values[-1]

    def write(self, target, statement):
        require(target.writable)
        _, exact = self._append(statement, target.name)
        require(exact or not target.exact)

    def mentioned(self, text):
        return [each for each in self.values if re.search(rf"\b{each.name}\b", text)]

    def _append(self, line, name):
        """Gives the named value after this line in each call, and whether the line is free of rounding."""
        watch, examples = Noise(), []
        for call in self.program.calls:
            names = IMPORTS | {key.replace("self.", ""): twin(tensor) for key, tensor in call.items()}
            try:
                exec("\n".join(self.program.lines).replace("self.", ""), names)
                with watch:
                    exec(line.replace("self.", ""), names)
            except (RuntimeError, IndexError, TypeError, ValueError, OverflowError) as error:
                raise Misfit from error
            examples.append(names[name.removeprefix("self.") if is_weight(name) else name])
        require(all(size >= 0 for each in examples for size in each.shape))  # `expand` accepts a negative size
        require(all((each.abs() <= LARGEST).all() for each in examples if each.is_floating_point()))
        self.program.lines.append(line)
        return examples, not watch.rounded and all(each.exact for each in self.mentioned(line))
