"""Random valid programs, as a Hypothesis strategy."""

from dataclasses import dataclass

from generated.terms import (
    EXACT,
    MOST_POINTS,
    Expressions,
    Place,
    Size,
    Tensor,
    Term,
    capacity,
    element,
    stored,
    volume,
    within,
)
from hypothesis import strategies

ONE = Size("1", 1)
CROWD = Size("", MOST_POINTS // 200)  # beside this, a shape is small enough for the reference to take point by point


@dataclass(frozen=True)
class Generated:
    """The text of one operator, whose sizes are all dynamic, and values for them. Outputs called `rounded…` are."""

    source: str
    sizes: dict

    def __repr__(self):
        return f'Generated("""\n{self.source}""", {self.sizes})'


def programs(lacking=()):
    """Programs that use none of the types in `lacking`, nor control flow from data if it has `control`."""
    return strategies.randoms(note_method_calls=False).map(lambda random: Writer(random, lacking).program())


class Writer(Expressions):
    """Each statement's method appends to `lines`, and makes its results visible."""

    def __init__(self, random, lacking=()):
        super().__init__(random, lacking)
        self.lines, self.requirements, self.made, self.unread = [], [], [], []
        self.type = random.choice(self.domains)
        self.counters = {}  # of the loops around
        self.helpers = []  # operators that `f` calls
        self.steered = [self.guarded, self.data_branch, self.while_loop, self.row_walk, self.paths, self.ragged]
        self.steered *= "control" not in lacking

    def program(self):
        kinds = [self.pointwise, self.reduced, self.contraction, self.whole] * 3 + [self.window, self.update] * 2
        kinds += [self.scatter, self.loop, self.recurrence, self.branch, self.masked, *self.steered]
        for _ in range(self.random.randint(1, 5)):
            self.type = self.random.choice(self.domains) if self.chance(0.15) else self.type
            self.random.choice(kinds)()
        if self.chance(0.15):
            self.random.choice([self.statistics, self.attention])()
        if self.chance(0.25):
            self.integers()
        outputs = [tensor for tensor in self.made if not tensor.is_read or tensor is self.made[-1] or self.chance(0.15)]
        lines = [str(line) for line in self.lines if line not in outputs]
        parameters = ["inout " * tensor.is_written + str(tensor) for tensor in self.inputs]
        results = ", ".join(map(str, outputs + self.unread))
        body = "".join(f"  {line}\n" for line in self.requirements + lines)
        bound = {size for tensor in self.inputs for size in tensor.shape}
        used = [size for size in self.named if size.text in "".join([*parameters, results, body])]
        parameters += [f"has_{size}: bool[{size}]" for size in used if size not in bound]
        source = f"op f({', '.join(parameters)}){results and f' -> ({results})'} {{\n{body}}}\n"
        return Generated(source + "".join(self.helpers), {size.text: size.value for size in used})

    def define(self, shape, term, indices=None, bound=0, type=None):
        """A new tensor. A Tensor among the lines is its declaration, which goes if it becomes an output."""
        type = type or (self.random.choice(self.types) if self.chance(0.12) else self.type)
        if type != self.type or term.bound > capacity(type):
            term = stored(term, type)
        tensor = Tensor(self.name("t"), type, tuple(shape), min(max(term.bound, bound, 6), max(6, capacity(type))))
        self.lines += [tensor, f"{element(tensor, indices) if indices else tensor.name} = {term}"]
        self.visible.append(tensor)
        self.made += [] if self.counters else [tensor]
        return tensor

    def source(self, least_rank=0, *beside):
        """A tensor to work on."""
        room = MOST_POINTS // volume(beside := [*self.counters.values(), *beside])
        found = self.recent(lambda tensor: len(tensor.shape) >= least_rank and volume(tensor.shape) <= room)
        ranks = [rank for rank in (1, 2, 2, 2, 3, 4) if rank >= least_rank]
        return found or self.input(self.shape(ranks, beside), self.type)

    def place(self, indices, *favourites):
        return Place(self.type, self.counters | indices, favourites)

    def shuffled(self, items):
        return self.random.sample(list(items), len(items)) if self.chance(0.3) else list(items)

    def pointwise(self):
        source = self.source()
        shape = self.shuffled(source.shape)
        if len(shape) < 4 and self.chance(0.25):
            shape.insert(self.random.randint(0, len(shape)), self.size([*shape, *self.counters.values()]))
        at = self.indices(shape)
        self.define(shape, self.term(self.place(at, source), self.random.randint(0, 3)), at)

    def reduced(self):
        source = self.source(1)
        indices = self.indices(source.shape)
        over = dict(self.random.sample(list(indices.items()), self.random.randint(1, min(2, len(indices)))))
        at = {name: size for name, size in indices.items() if name not in over}
        self.define(at.values(), self.reduction(self.place(at, source), self.random.randint(0, 1), over), at)

    def operand(self, indices):
        """An element of a tensor that has just these indices, in any order."""
        sizes = sorted(map(str, indices.values()))
        tensor = self.recent(lambda tensor: sorted(map(str, tensor.shape)) == sizes) if self.chance(0.6) else None
        tensor = tensor or self.input(self.shuffled(indices.values()), self.type)
        names = list(indices)
        at = [names.pop([indices[name] for name in names].index(size)) for size in tensor.shape]
        return self.read(tensor, element(tensor, at), self.type)

    def contract(self, left, right, at, over):
        left, right = within(left, 100, self.type), within(right, 100, self.type)
        term = Term(f"{left} * {right}", left.bound * right.bound)
        term = self.combine(left, right, self.type) if self.chance(0.25) else Term(f"({term})", term.bound)
        clause = f"for {', '.join(f'{name} in range({size})' for name, size in over.items())}"
        if self.chance(0.15):
            mask = f"{self.random.choice(list(over))} <= {self.random.choice(list(at))}"
            term, clause = (
                (term, f"{clause} if {mask}")
                if self.chance(0.5)
                else (Term(f"({term} if {mask} else 0)", term.bound), clause)
            )
        elif len(over) == 1 and self.chance(0.15):
            [(name, size)], row = over.items(), self.random.choice(list(at))
            limits = self.random.choice([f"min({row} + 1, {size})", f"{row}, {size}"])
            clause = f"for {name} in range({limits})"
        at = dict(self.shuffled(at.items()))
        self.define(at.values(), self.fold(term, clause, list(over.values()), self.type), at)

    def contraction(self):
        source = self.source(2)
        indices = self.indices(source.shape)
        _, first, *others = self.shuffled(indices)
        over = {name: indices[name] for name in [first, *(name for name in others if self.chance(0.3))]}
        shared = {name: indices[name] for name in others if name not in over and self.chance(0.6)}
        columns = self.indices([self.size([Size("", volume([*source.shape, *self.counters.values()]) // 8)])])
        left = self.read(source, element(source, indices), self.type)
        right = self.operand(shared | over | columns)
        if self.chance(0.2):
            right = self.combine(right, self.load(self.place(over | columns)), self.type)
        self.contract(left, right, {n: size for n, size in indices.items() if n not in over} | columns, over)

    def masked(self):
        """As in causal attention: a mask in one statement lets the reductions that follow skip terms."""
        source = self.source(2)
        at = self.indices(source.shape)
        row, column = self.shuffled(list(at)[-2:])
        band = [
            f"{column} <= {row}",
            f"{column} > {row} + 3",
            f"0 <= {row} - {column} < 9",
            f"{column} < 2 * {row} - 40",
        ]
        term, mask = self.read(source, element(source, at), self.type), self.random.choice(band)
        masked = self.define(source.shape, Term(f"({term} if {mask} else 0)", term.bound), at, type=self.type)
        term = self.read(masked, element(masked, at), self.type)
        over = {column: at.pop(column)}
        columns = self.indices(self.shape([0, 1, 1], [*source.shape, *self.counters.values()]))
        self.contract(term, self.operand(over | columns), at | columns, over)

    def window(self):
        """Pooling or convolution along some dimensions, with strides and padding."""
        source, at, over, subscripts, guards = self.source(1), {}, {}, [], []
        for number, size in enumerate(reversed(source.shape)):
            name, tap = self.name("i"), self.name("r")
            if number < 2 and (not over or self.chance(0.6)):
                taps, stride, pad = (self.random.choice(each) for each in ([2, 3, 3, 5], [1, 1, 2, 3], [0, 1, 2]))
                pad = pad if size.value + 2 * pad > taps else 3
                self.requirements.append(f"require {size} + {2 * pad} >= {taps}")
                over[tap], position = Size(str(taps), taps), f"{stride} * {name} + {tap} - {pad}"
                guards += [f"0 <= {position} < {size}"] * (pad > 0)
                size = Size(
                    f"(({size} + {2 * pad - taps}) // {stride} + 1)", (size.value + 2 * pad - taps) // stride + 1
                )
                subscripts.insert(0, position)
            else:
                subscripts.insert(0, name)
            at = {name: size} | at
        term = self.read(source, element(source, subscripts), self.type)
        term = Term(f"({term} if {' and '.join(guards)} else 0)", term.bound) if guards else term
        if self.chance(0.5):
            clause = f"for {', '.join(f'{name} in range({size})' for name, size in over.items())}"
            self.define(at.values(), self.fold(term, clause, list(over.values()), self.type), at)
            return
        if len(at) > 2 or (len(at) == 2 and self.chance(0.3)):
            channel = next(iter(at))
            over = {channel: at.pop(channel)} | over
        filters = self.indices(
            [self.size([*at.values(), *self.counters.values(), Size("", volume(over.values()) // 8)])]
        )
        self.contract(term, self.operand(filters | over), filters | at, over)

    def whole(self):
        source = self.source(1)
        term, shape = self.read(source, source.name, self.type), list(source.shape)
        moves = [self.broadcast, self.slice, self.reshape, self.transpose, self.concat, self.reduce_axis, self.matmul]
        moves += [self.slice_from_data]
        for _ in range(self.random.randint(1, 3)):
            if shape and volume([*shape, *self.counters.values()]) <= MOST_POINTS:
                term, shape = self.random.choice(moves)(term, shape, self.random.randrange(len(shape)))
        self.define(shape, term)

    def whole_operand(self, shape):
        tensor = self.recent(lambda tensor: list(tensor.shape) == shape) if self.chance(0.7) else None
        tensor = tensor or self.input(shape, self.type)
        return self.read(tensor, tensor.name, self.type)

    def broadcast(self, term, shape, axis):
        other = [ONE if self.chance(0.2) else size for size in shape[axis * self.chance(0.5) :]]
        return self.combine(term, self.whole_operand(other), self.type), shape

    def cut(self, size):
        """A slice, and its length."""
        n = size.value
        cuts = [("::-1", size), ("::2", Size(f"(({size} + 1) // 2)", (n + 1) // 2))]
        if n > 2:
            self.requirements.append(f"require {size} > 2")
            cuts += [(text, Size(f"({size} - {k})", n - k)) for text, k in (("1:", 1), (":-1", 1), ("1:-1", 2))]
            cuts += [("1::3", Size(f"(({size} + 1) // 3)", (n + 1) // 3)), ("1:2", ONE)]
        return self.random.choice(cuts)

    def slice(self, term, shape, axis):
        text, length = self.cut(shape[axis])
        return Term(f"{term}[{':, ' * axis}{text}, ...]", term.bound), [*shape[:axis], length, *shape[axis + 1 :]]

    def slice_from_data(self, term, shape, axis):
        if (size := shape[axis]).value < 4:
            return term, shape
        self.requirements.append(f"require {size} > 3")
        start = self.name("start")
        self.lines.append(f"{start} = abs({self.load(Place('i64', self.counters))}) % 3")
        shape = [*shape[:axis], Size(f"({size} - 2)", size.value - 2), *shape[axis + 1 :]]
        return Term(f"{term}[{':, ' * axis}{start}:{start} + {shape[axis]}, ...]", term.bound), shape

    def reshape(self, term, shape, axis):
        pair = shape[axis : axis + 2]
        if len(pair) == 2:
            joined = Size(f"({pair[0]} * {pair[1]})", pair[0].value * pair[1].value)
            parts = pair[::-1] if self.chance(0.4) else [joined]
        elif factor := next((n for n in (4, 3, 2) if pair[0].value % n == 0), None):
            self.requirements.append(f"require {pair[0]} % {factor} == 0")
            parts = self.shuffled(
                [Size(f"({pair[0]} // {factor})", pair[0].value // factor), Size(str(factor), factor)]
            )
        else:
            parts = [*pair, ONE]
        shape = [*shape[:axis], *parts, *shape[axis + 2 :]]
        return Term(f"reshape({term}, [{', '.join(map(str, shape))}])", term.bound), shape

    def transpose(self, term, shape, axis):
        order = self.random.sample(range(len(shape)), len(shape))
        return Term(f"transpose({term}, {order})", term.bound), [shape[n] for n in order]

    def concat(self, term, shape, axis):
        before, after = shape[:axis], shape[axis + 1 :]
        extra = self.size(before + after)
        other = self.whole_operand([*before, extra, *after])
        joined = Size(f"({shape[axis]} + {extra})", shape[axis].value + extra.value)
        parts = ", ".join(map(str, self.shuffled([term, other])))
        return Term(f"concat([{parts}], {axis})", max(term.bound, other.bound)), [*before, joined, *after]

    def reduce_axis(self, term, shape, axis):
        keep, count = self.chance(0.5), shape[axis].value
        kind = self.random.choice(["sum", "max", "min"]) if count else "sum"
        term = within(term, EXACT // max(1, count), self.type)
        reduced = Term(f"reduce_{kind}({term}, {axis}, {keep})", term.bound * (count if kind == "sum" else 1))
        if keep and self.chance(0.6):
            return self.combine(term, reduced, self.type), shape
        return reduced, [*shape[:axis], *[ONE] * keep, *shape[axis + 1 :]]

    def matmul(self, term, shape, axis):
        columns = self.size([Size("", volume([*shape, *self.counters.values()]) // 8)])
        other = within(self.whole_operand([shape[-1], columns]), 6, self.type)
        term = within(term, min(capacity(self.type), EXACT // 6 // volume(shape[-1:])), self.type)
        return Term(f"({term} @ {other})", term.bound * 6 * shape[-1].value), [*shape[:-1], columns]

    def victim(self, *beside):
        """A tensor to be updated, which stays the likeliest to be read."""
        tensor = self.source(1, *beside)
        tensor.is_written, tensor.is_read = True, False
        self.visible.append(self.visible.pop(self.visible.index(tensor)))
        return tensor

    def write(self, tensor, target, term, hits=1):
        """Assigns, or accumulates where that leaves the bound known."""
        small = within(term, 1000, self.type)
        grown = tensor.bound + small.bound * hits
        if not self.counters and tensor.type == self.type and grown <= capacity(self.type) and self.chance(0.6):
            self.lines.append(f"{target} {self.random.choice(['+=', '-='])} {small}")
            tensor.bound = grown
        else:
            self.lines.append(f"{target} = {stored(term, tensor.type, tensor.bound)}")
        tensor.is_read = False

    def update(self):
        tensor = self.victim()
        at, axis = self.indices(tensor.shape), self.random.randrange(len(tensor.shape))
        subscripts, size = list(at), tensor.shape[axis]
        if self.chance(0.3):
            term, shape = self.read(tensor, tensor.name, self.type), list(tensor.shape)
            self.requirements.append(f"require {size} >= {min(1, size.value)}")
            cuts = self.shuffled([":-1", "1:"]) if size.value > 1 else ["::-1", ":"]
            target, origin = (f"[{':, ' * axis}{cut}, ...]" for cut in cuts)
            term = self.combine(term, self.whole_operand(shape), self.type)
            self.write(tensor, tensor.name + target, Term(f"{term}{origin}", term.bound))
            return
        if size.value and self.chance(0.7 if self.counters else 0.3):  # one row only
            self.requirements.append(f"require {size} > 0")
            del at[subscripts[axis]]
            rows = [name if each == size else f"{name} % {size}" for name, each in self.counters.items()]
            subscripts[axis] = self.random.choice(rows or ["0", f"{size} - 1", f"{size} // 2"])
        self.write(tensor, element(tensor, subscripts), self.term(self.place(at, tensor), self.random.randint(0, 2)))

    def scatter(self):
        tensor = self.victim()
        at, axis = self.indices(tensor.shape), self.random.randrange(len(tensor.shape))
        subscripts, size = list(at), tensor.shape[axis]
        if size.value < 2:
            self.write(tensor, element(tensor, at), self.load(self.place(at)))
            return
        del at[subscripts[axis]]
        points = self.indices([self.size([*at.values(), *self.counters.values()])])
        rows = self.input(points.values(), "i32")
        subscripts[axis] = f"{self.read(rows, element(rows, points), 'i64')} % {size}"
        term = self.term(self.place(at | points), 1)
        self.write(tensor, element(tensor, subscripts), term, volume(points.values()))

    def loop(self):
        """Any statements, which update what lies outside."""
        state = self.source(1)
        sizes = [size for size in (*state.shape, *self.named, Size("3", 3)) if size.value <= 17]
        name, size = self.name("s"), self.random.choice(sizes)
        limits = [f"{size}", f"1, {size}", f"{size} - 1, -1, -1", f"0, {size}, 2"]
        limits += [f"min({outer} + 1, {size})" for outer in self.counters]
        self.lines.append(f"for {name} in range({self.random.choice(limits)}) {{")
        outside, self.counters = (self.counters, list(self.visible)), self.counters | {name: size}
        kinds = [self.update, self.update, self.pointwise, self.reduced, self.contraction, self.whole, self.scatter]
        for _ in range(self.random.randint(0, 2)):
            self.random.choice(kinds + [self.branch] * 2 + [self.loop] * 2 * (len(self.counters) == 1))()
        local = self.visible[-1]
        if self.steered and self.chance(0.2):
            self.lines.append(f"if {self.test((), local, state)} {{ break }}")
        self.visible = [tensor for tensor in self.visible if tensor.is_input or tensor in outside[1]]
        at, state.is_written = self.indices(state.shape), True
        if local not in self.visible or self.chance(0.5):
            self.write(state, element(state, at), self.term(self.place(at, local, local, state), 1))
        else:
            self.update()
        self.counters = outside[0]
        self.lines.append("}")

    def branch(self, condition=None):
        self.source(1)
        names = [*self.counters, *self.counters, self.random.choice(self.named)]
        a, b = self.random.choice(names), self.random.choice(names)
        condition = condition or self.random.choice([f"{a} > 2", f"{a} % 2 == 0", f"{a} < {b}", f"{a} * {b} > 9"])
        self.lines.append(f"if {condition} {{")
        self.update()
        if self.chance(0.6):
            self.lines.append("} else {")
            self.update()
        self.lines.append("}")

    def test(self, at=(), *favourites):
        """A condition on data."""
        return f"{self.load(self.place(dict(at), *favourites))} {self.random.choice(['> 0', '< 2', '!= 1', '== 0'])}"

    def guarded(self):
        """A statement with a guard, which may be all that keeps its target in range."""
        tensor = self.victim(CROWD)
        at, axis = self.indices(tensor.shape), self.random.randrange(len(tensor.shape))
        subscripts, hits, guard = list(at), 1, self.test(at, tensor)
        if self.chance(0.5):
            del at[subscripts[axis]]
            points = self.indices([self.size([*at.values(), *self.counters.values(), CROWD])])
            rows = self.input(points.values(), "i32")
            subscripts[axis] = self.read(rows, element(rows, points), "i64").text
            at, hits, guard = at | points, volume(points.values()), f"0 <= {subscripts[axis]} < {tensor.shape[axis]}"
        self.write(tensor, element(tensor, subscripts), self.term(self.place(at, tensor), 1), hits)
        self.lines[-1] += f" if {guard}"

    def data_branch(self):
        self.branch(self.test((), self.source(1)))

    def while_loop(self):
        state, counter = self.source(1), self.name("count")
        self.lines.append(f"{counter}: i64 = 0")
        self.lines.append(f"while {counter} < 3 and {self.test((), state)} {{")
        outside, self.counters = self.counters, self.counters | {self.name("s"): Size("3", 3)}
        self.lines.append(f"{list(self.counters)[-1]} = {counter} % 3")
        self.update()
        self.lines += [f"if {self.test((), state)} {{ break }}"] * self.chance(0.4)
        self.lines += [f"{counter} += 1", "}"]
        self.counters = outside

    def row_walk(self):
        """Independent loops around one that data may leave."""
        source = self.source(1, CROWD)
        *outer, inner = indices = self.indices(source.shape)
        at = {name: indices[name] for name in outer}
        result = self.define(at.values(), Term("-1", 6), at, 1000, "i64")
        test, target = self.test(indices, source), element(result, at) if at else result.name
        body = self.random.choice(
            [f"{target} = {inner}; break", f"{target} = {inner}", f"break }} else {{ {target} += 1"]
        )
        nest = f"for {inner} in range({indices[inner]}) {{ if {test} {{ {body} }} }}"
        headers = ", ".join(f"{name} in range({size})" for name, size in at.items())
        result.bound = max(result.bound, indices[inner].value)
        self.lines.append(f"for {headers} {{ {nest} }}" if at else nest)

    def paths(self):
        """An operator in which each element takes its own path."""
        source, name = self.source(0, CROWD), self.name("walk")
        at = self.indices(source.shape)
        steps = ["n = n // 2", "if n % 3 == 0 { n -= 3 } else { n -= 1; steps += 2 }", "n -= 1; if n == 5 { break }"]
        steps.append("n -= 2; for k in range(3) { if k > n { break }; steps += k }")
        loop = f"while n > 0 {{ {self.random.choice(steps)}; steps += 1 }}"
        self.helpers.append(f"op {name}[T: int](start: T) -> (steps: T) {{ n = start % 12; steps = 0; {loop} }}\n")
        call = f"{name}({self.load(Place('i32', self.counters | at, (source,)))})"
        call = f"({call} if {self.test(at, source)} else 1)" if self.chance(0.3) else call
        self.define(source.shape, Term(f"{self.type}({call})", 40), at)

    def ragged(self):
        """An update of a slice whose two bounds come from data."""
        tensor, low, high = self.victim(), self.name("low"), self.name("high")
        size = tensor.shape[axis := self.random.randrange(len(tensor.shape))]
        self.lines.append(f"{low} = {self.load(Place('i64', self.counters))} % ({size} + 1)")
        self.lines.append(f"{high} = min({low} + {self.load(Place('i64', self.counters))} % 40, {size})")
        cut = f"[{':, ' * axis}{low}:{high}, ...]"
        other = self.whole_operand(list(tensor.shape))
        self.write(tensor, tensor.name + cut, Term(f"{other}{cut}", other.bound))

    def recurrence(self):
        """Each element follows from its neighbours, through loops over one or two dimensions and maybe over time."""
        source = self.source(1)
        at = self.indices(source.shape)
        state = self.define(source.shape, self.read(source, element(source, at), self.type), at, 50, self.type)
        looped, headers, steps = {}, [], 1
        if self.chance(0.4):
            headers.append(f"{self.name('s')} in range({(steps := self.random.randint(2, 4))})")
        for name, size in self.shuffled(at.items())[: self.random.randint(0 if headers else 1, 2)]:
            if (steps := steps * size.value) <= 300:
                looped[name] = size
                headers.append(f"{name} in range({self.random.choice([size, size, f'{size} - 1, -1, -1'])})")
        term = self.operand(at)
        for _ in range(self.random.randint(1, 3)):
            shifts = {
                name: self.random.choice([-1, -1, 1, -2]) for name in at if self.chance(0.6 if name in looped else 0.3)
            }
            guard = " and ".join(f"0 <= {name} + {shift} < {at[name]}" for name, shift in shifts.items()) or "true"
            neighbour = element(state, [f"{name} + {shifts.get(name, 0)}" for name in at])
            term = self.combine(term, Term(f"({neighbour} if {guard} else 1)", state.bound), self.type)
        statement = f"{element(state, at)} = {stored(term, state.type, state.bound)}"
        self.lines.append(f"for {', '.join(headers)} {{ {statement} }}" if headers else statement)

    def integers(self):
        """Operations in any integer type, which may overflow. Nothing reads the result, so it needs no bound."""
        types = [type for type in self.types if type[0] in "iu"]
        type, at = self.random.choice(types), self.indices(self.shape([1, 1, 2]))
        forms = [f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>", "<", "<=")]
        forms += ["min({}, {})", "max({}, {})", "fmod({}, {})", "(abs({}) >> ({} & 7))", "(~{} // 7 + sign({}) % 10)"]
        forms += ["(f32({}) - f16({}))", "({0} if {0} > {1} else -{1})"]

        def term(depth):
            if depth:
                return (
                    f"{type}({self.random.choice(forms).format(term(depth - 1), term(self.random.randrange(depth)))})"
                )
            tensor = self.input(at.values(), type)
            return self.read(tensor, f"{type}({element(tensor, at)})", tensor.type)

        value, result = term(self.random.randint(1, 2)), self.random.choice([type, type, *self.types])
        if self.chance(0.3):
            name = self.random.choice(list(at))
            value = f"{self.random.choice(['sum', 'prod', 'max', 'min', 'argmax'])}({value} for {name})"
            at = {other: size for other, size in at.items() if other != name}
        self.unread.append(Tensor(self.name("t"), result, tuple(at.values()), 0))
        self.lines.append(f"{element(self.unread[-1], at)} = {result}({value})")

    def statistics(self):
        """Results that are rounded, but well conditioned."""
        source = self.source(1)
        axis = self.random.randrange(len(source.shape))
        x = within(self.read(source, source.name, "f32"), 20, "f32")
        ramp = f"({x} - reduce_mean({x}, {axis}, true))"
        forms = [f"softmax({x}, {axis})", f"{x} * rsqrt(reduce_mean({ramp} ** 2, {axis}, true) + 1)"]
        self.unread.append(Tensor(self.name("rounded"), "f32", source.shape, 0))
        self.lines.append(f"{self.unread[-1].name} = {self.random.choice(forms)}")

    def attention(self):
        """A softmax between two products, which may be streamed."""
        rows, keys, depth = (self.size([]) for _ in range(3))
        at = self.indices([rows, keys, depth])
        i, j, d = at
        q, k, v = (within(self.operand({row: at[row], d: depth}), 2, "f32") for row in (i, j, j))
        mask = self.random.choice(["true", f"{j} <= {i}", f"{j} >= {i} or {j} == {keys} - 1"])
        scores, weights = self.name("scores"), self.name("weights")
        self.unread.append(Tensor(self.name("rounded"), "f32", (rows, depth), 0))
        self.lines += [
            f"{scores}: f32[{rows}, {keys}]",
            f"{scores}[{i}, {j}] = sum(f32({q}) * f32({k}) for {d} in range({depth})) / 64 if {mask} else -inf",
            f"{weights} = softmax({scores})",
            f"{self.unread[-1].name}[{i}, {d}] = sum({weights}[{i}, {j}] * (f32({v}) + 3) for {j} in range({keys}))",
        ]
