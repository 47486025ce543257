"""Random `f64` operators that are differentiable almost everywhere, with every kind of statement and access."""

import random

import numpy as np

SIZES = "NMK"
UNARY = (
    *("sin({})", "cos({})", "tanh({})", "atan({})", "erf({})", "asinh({})", "-({})", "exp(sin({}))", "sigmoid({})"),
    *("sqrt(2 + sin({}))", "log(2 + cos({}))", "rsqrt(2 + sin({}))", "(2 + sin({})) ** 1.5", "gelu({})", "relu({})"),
    *("abs({})", "softplus({})", "expm1(cos({}))", "clamp({}, -0.5, 0.7)", "0.5 * ({})"),
)
BINARY = (
    *("({} + {})", "({} - {})", "({} * {})", "({} * {})", "({} / (2 + sin({})))", "max({}, {} + 0.01)"),
    *("min({}, {} - 0.01)", "atan2({}, 2 + sin({}))", "(2 + sin({})) ** cos({})"),
)


class Writer:
    """Writes one operator. `tensors` has the shape of each name in scope, and `indices` the range of each index."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0
        self.sizes = {size: self.random.choice([1, 2, 3, 4, 5, 7, 9, 17]) for size in SIZES}
        self.inputs = {"a": "NM", "b": "MK", "c": self.shape(), "d": self.shape()}
        self.tensors, self.locals = dict(self.inputs), []
        body = [line for _ in range(self.random.randint(1, 4)) for line in self.statement({}, 2)]
        shapes = {f"y{n}": self.tensors[name] for n, name in enumerate(self.locals[-2:])}
        body += [f"{output} = {name}" for output, name in zip(shapes, self.locals[-2:], strict=True)]
        inputs = [*(declared(*each) for each in self.inputs.items()), "at: i32[N]"]
        outputs = [declared(*each) for each in shapes.items()]
        self.text = "\n".join([f"op f({', '.join(inputs)}) -> ({', '.join(outputs)}) {{", *body, "}"])

    def arguments(self):
        rng = np.random.default_rng(self.random.getrandbits(32))
        floats = {name: rng.standard_normal([self.sizes[n] for n in shape]) for name, shape in self.inputs.items()}
        at = rng.integers(0, self.sizes["M"], self.sizes["N"], np.int32)
        return {name: np.asarray(value) for name, value in floats.items()} | {"at": at}

    def shape(self):
        return "".join(self.random.choices(SIZES, k=self.random.choice([0, 1, 1, 2, 2, 2, 3])))

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def subscript(self, size, indices):
        """One that is in `range(size)`."""
        same = [name for name, extent in indices.items() if extent == size]
        if same and self.random.random() < 0.7:
            return self.random.choice(same)
        i, j = self.random.choices([*indices, "0"], k=2)
        forms = [f"{i} % {size}", f"min({i} + {j}, {size} - 1)", f"(2 * {i} + 1) % {size}", f"{size} - 1"]
        forms += [form.format(name, size) for name in same for form in ("{1} - 1 - {0}", "{0} // 2", "max({0} - 1, 0)")]
        forms += [f"at[{name}]" for name, extent in indices.items() if (size, extent) == ("M", "N")] * 3
        return self.random.choice(forms)

    def read(self, indices):
        name = self.random.choice([*self.tensors, *self.locals[-2:] * 2])
        subscripts = [self.subscript(size, indices) for size in self.tensors[name]]
        if subscripts and indices and self.random.random() < 0.15:  # a window that is padded with zeros
            i, j = self.random.choices(list(indices), k=2)
            subscripts[-1] = moved = self.random.choice([f"{i} + {j} - 1", f"2 * {i} - {j}", f"{i} - 1"])
            return f"({element(name, subscripts)} if 0 <= {moved} < {self.tensors[name][-1]} else f64(0))"
        return element(name, subscripts)

    def value(self, indices, depth=2):
        kind = self.random.choice(["read", "unary", "binary", "binary", "choice", "reduction"] if depth else ["read"])
        if kind == "read":
            return self.read(indices)
        if kind == "unary":
            return self.random.choice(UNARY).format(self.value(indices, depth - 1))
        if kind == "reduction":
            return self.reduction(indices, depth)
        first, second = self.value(indices, depth - 1), self.value(indices, depth - 1)
        if kind == "choice":
            return f"({first} if {self.condition(indices)} else {second})"
        return self.random.choice(BINARY).format(first, second)

    def condition(self, indices):
        if indices and self.random.random() < 0.5:
            return self.random.choice(["{} <= {}", "({} + {}) % 2 == 0"]).format(
                *self.random.choices(list(indices), k=2)
            )
        return f"{self.read(indices)} > 0.123"

    def reduction(self, indices, depth):
        kind, index, size = (
            self.random.choice(["sum"] * 4 + ["max", "min", "mean", "prod"]),
            self.fresh("k"),
            self.pick(),
        )
        inner, stop = indices | {index: size}, size
        if same := [name for name, extent in indices.items() if extent == size]:
            stop = self.random.choice([size, size, f"{self.random.choice(same)} + 1"])
        term = self.value(inner, depth - 1)
        term = f"{term} * {self.read(inner)}" if kind == "sum" else f"1 + 0.1 * sin({term})" if kind == "prod" else term
        where = f" if {self.condition(inner)}" if kind in ("sum", "prod") and self.random.random() < 0.25 else ""
        return f"{kind}({term} for {index} in range({stop}){where})"

    def pick(self):
        return self.random.choice(SIZES)

    def over(self, shape, indices):
        """Free indices for a target of this shape, and all that are then in scope."""
        free = {self.fresh("i"): size for size in shape}
        return list(free), indices | free

    def add(self, name, shape):
        self.tensors[name] = shape
        self.locals.append(name)

    def statement(self, indices, depth):
        kinds = ["define", "define", "softmax"]
        kinds += (
            ["update", "update", "scatter"] + ["loop", "loop", "branch", "while"] * bool(depth) if self.locals else []
        )
        return getattr(self, "_" + self.random.choice(kinds))(indices, depth)

    def _define(self, indices, depth):
        name, shape = self.fresh("t"), self.shape()
        free, inner = self.over(shape, indices)
        lines = [declared(name, shape), f"{element(name, free)} = {self.value(inner)}"]
        self.add(name, shape)
        return lines

    def _softmax(self, indices, depth):
        source, name = self.random.choice([name for name, shape in self.tensors.items() if shape]), self.fresh("t")
        self.add(name, self.tensors[source])
        return [f"{name} = {self.random.choice(['softmax({})', 'log_softmax({}, 0)', 'cumsum({}, 0)']).format(source)}"]

    def _update(self, indices, depth):
        name = self.random.choice(self.locals)
        subscripts, inner = self.over(shape := self.tensors[name], indices)
        if shape and indices and self.random.random() < 0.6:  # one slice in each iteration
            del inner[subscripts[0]]
            subscripts[0] = self.subscript(shape[0], indices)
        forms = ["= tanh({})", "+= 0.5 * sin({})", "-= 0.5 * cos({})", "*= 1 + 0.1 * sin({})"]
        return [f"{element(name, subscripts)} {self.random.choice(forms).format(self.value(inner))}"]

    def _scatter(self, indices, depth):
        name, index = self.fresh("t"), self.fresh("i")
        value, sign = self.value(indices | {index: "N"}, 1), self.random.choice(["+=", "+=", "=", "*="])
        self.add(name, "M")
        return [f"{name}: f64[M] = 1", f"{name}[at[{index}]] {sign} 0.5 * sin({value})"]

    def block(self, indices, depth):
        """It ends with an update of a local from outside."""
        tensors, outer = dict(self.tensors), list(self.locals)
        lines = [line for _ in range(self.random.randint(0, 2)) for line in self.statement(indices, depth - 1)]
        self.locals = outer
        lines += self._update(indices, 0)
        self.tensors = tensors
        return ["  " + line for line in lines]

    def _loop(self, indices, depth):
        index, size = self.fresh("s"), self.pick()
        values = self.random.choice([f"range(min({size}, 5))", f"range({size})", f"range(min({size}, 4) - 1, -1, -1)"])
        return [f"for {index} in {values} {{", *self.block(indices | {index: size}, depth), "}"]

    def _branch(self, indices, depth):
        return [
            f"if {self.condition(indices)} {{",
            *self.block(indices, depth),
            "} else {",
            *self.block(indices, depth),
            "}",
        ]

    def _while(self, indices, depth):
        left = self.fresh("left")
        start = [f"{left}: f64 = 2 + 2 * sin({self.read(indices)})", f"while {left} > 0.9 {{", f"  {left} -= 1"]
        return [*start, *self.block(indices, depth), "}"]


def declared(name, shape):
    return f"{name}: f64[{', '.join(shape)}]"


def element(name, subscripts):
    return f"{name}[{', '.join(subscripts)}]" if subscripts else name
