"""Random expressions whose results, on small whole inputs, are exact in any order of evaluation.

Every value is then a whole number, floats too, and carries a bound on its size. One that could outgrow what an
`f32` holds exactly is folded back into a small range first.
"""

import math
from dataclasses import dataclass, field, replace

EXACT = 1 << 22
DOMAINS = ["f32"] * 6 + ["i32"] * 3 + ["f64", "i64", "f16", "bf16"]  # the types that expressions are computed in
NARROW = ["bool", "i8", "i16", "u8", "u16"]
TYPES = [*dict.fromkeys(DOMAINS), *NARROW, "u32", "u64"]
MOST_POINTS = 40_000


def capacity(type):
    return 1 if type == "bool" else 100 if type in (*NARROW, "f16", "bf16") else EXACT


@dataclass(frozen=True)
class Size:
    text: str
    value: int

    def __str__(self):
        return self.text


def volume(sizes):
    return math.prod(max(1, size.value) for size in sizes)


@dataclass(eq=False)
class Tensor:
    name: str
    type: str
    shape: tuple
    bound: int
    is_input: bool = False
    is_read: bool = False
    is_written: bool = False

    def __str__(self):
        return f"{self.name}: {self.type}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Term:
    text: str
    bound: int

    def __str__(self):
        return self.text


@dataclass(frozen=True)
class Place:
    """Where an expression stands."""

    type: str
    indices: dict = field(default_factory=dict)  # each lies below its Size
    favourites: tuple = ()  # tensors that it is likely to read

    def inside(self, indices):
        return replace(self, indices=self.indices | indices)


def within(term, bound, type):
    """The term, if it keeps the bound, which is at least 6."""
    return term if term.bound <= bound else Term(f"{type}(i32({term}) % 13 - 6)", 6)


def stored(term, type, bound=EXACT):
    """The term as a value of exactly this type."""
    if type == "bool":
        return Term(f"({term} > 0)", 1)
    term = within(term, min(bound, capacity(type)), "i32")
    return Term(f"{type}(abs({term}))" if type[0] == "u" else f"{type}({term})", term.bound)


class Expressions:
    def __init__(self, random, lacking=()):
        self.random, self.count = random, 0
        self.domains, self.types = ([type for type in types if type not in lacking] for types in (DOMAINS, TYPES))
        self.inputs, self.visible = [], []
        values = [1, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 31, 33, 40, 48, 67, 130, 601]
        self.named = [Size(name, 0 if self.chance(0.02) else random.choice(values)) for name in "ABCD"]

    def chance(self, probability):
        return self.random.randrange(100) >= 100 - 100 * probability

    def name(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    def size(self, beside=()):
        """One that keeps the volume modest."""
        known = self.named * 3 + [size for tensor in self.visible for size in tensor.shape]
        known += [Size(str(n), n) for n in (1, 2, 3, 6, 16)]
        return self.random.choice([s for s in known if volume([s, *beside]) <= MOST_POINTS] or [Size("2", 2)])

    def shape(self, ranks=(0, 1, 1, 2, 2, 2, 2, 3, 3, 4), beside=()):
        shape = ()
        for _ in range(self.random.choice(ranks)):
            shape += (self.size([*shape, *beside]),)
        return shape

    def indices(self, shape):
        return {self.name("i"): size for size in shape}

    def input(self, shape, type):
        type = self.random.choice(self.types) if self.chance(0.2) else type
        self.inputs.append(tensor := Tensor(self.name("x"), type, tuple(shape), 6, is_input=True))
        self.visible.insert(0, tensor)
        return tensor

    def recent(self, fits=lambda tensor: True):
        """A visible tensor, most often the last to be made, or None."""
        found = [tensor for tensor in reversed(self.visible) if fits(tensor)]
        return None if not found else self.random.choice(found) if self.chance(0.35) else found[0]

    def read(self, tensor, text, type):
        tensor.is_read = True
        if tensor.type == type:
            return Term(text, tensor.bound)
        term = within(Term(text, tensor.bound), capacity(type), "i32")
        return Term(f"{type}({term})", term.bound)

    def load(self, place):
        tensor = self.random.choice(place.favourites) if place.favourites and self.chance(0.6) else self.recent()
        if not tensor or self.chance(0.2):
            sizes = [size for size in place.indices.values() if self.chance(0.7)][-4:]
            tensor = self.input(self.random.sample(sizes, len(sizes)) if self.chance(0.2) else sizes, place.type)
        unused, subscripts, guards = dict(place.indices), [], []
        for size in reversed(tensor.shape):
            matching = [name for name in reversed(unused) if unused[name] == size]
            if matching and not self.chance(0.2):
                subscripts.insert(0, name := self.random.choice(matching) if self.chance(0.3) else matching[0])
                del unused[name]
            else:
                subscripts.insert(0, self.subscript(size, place, guards))
        term = self.read(tensor, element(tensor, subscripts), place.type)
        if not guards:
            return term
        return Term(f"({term} if {' and '.join(guards)} else {self.random.randrange(3)})", max(2, term.bound))

    def affine(self, place):
        if not place.indices:
            return str(self.random.randrange(3))
        a, b = (self.random.choice(list(place.indices)) for _ in "ab")
        forms = [
            f"{a} - 1",
            f"{a} + 1",
            f"{a} + 0",
            f"{a} + 2",
            f"{a} + {b}",
            f"2 * {a} + {b} - 1",
            f"{a} - {b}",
            f"2 * {a}",
        ]
        forms += [f"{place.indices[a]} - 1 - {a}", f"{a} // 2", f"{a} % 3", f"({a} + {b}) // 3", "0"]
        return self.random.choice(forms)

    def subscript(self, size, place, guards):
        """One that is in range where all the guards hold. It may add to them."""
        position, way = self.affine(place), self.random.randrange(8) if size.value else 0
        if way == 7:
            data = self.input([each for each in place.indices.values() if self.chance(0.6)][:2], "i32")
            at = [next(name for name, each in place.indices.items() if each == n) for n in data.shape]
            position, way = self.read(data, element(data, at), "i64").text, self.random.choice([0, 4, 5, 6])
        if way == 4 and position.startswith("i64"):  # checked at run time, which may fault if the size is small
            return f"abs({position}) // 3" if self.chance(0.3) else f"abs(fmod({position}, 7)) // 3"
        if way == 6:
            return f"({position}) % {size}"
        if way == 5:
            return f"max(0, min({position}, {size} - 1))"
        guards.append(f"0 <= {position} < {size}")
        return position

    def condition(self, place, depth=0):
        if place.indices and self.chance(0.55):
            a, b = (self.random.choice(list(place.indices)) for _ in "ab")
            forms = [f"{a} <= {b}", f"{a} > 1", f"{a} % 2 == 0", f"{a} != {b} + 1", f"{a} + {b} < {self.size()}"]
            text = self.random.choice([*forms, f"{a} == 0", f"{a} >= {place.indices[a]} - 2", f"{a} - {b} < 3"])
        else:
            text = f"{self.term(place, depth)} {self.random.choice(['>', '<=', '==', '!='])} {self.random.randrange(3)}"
        if self.chance(0.2):
            text = f"({text} {self.random.choice(['and', 'or', 'and not'])} {self.condition(place)})"
        return text

    def term(self, place, depth):
        if depth == 0 or self.chance(0.25):
            if place.indices and self.chance(0.08):
                return Term(f"{place.type}(({self.affine(place)}) % 5)", 4)
            return self.load(place)
        if self.chance(0.15) and volume(place.indices.values()) < MOST_POINTS // 4:
            return self.reduction(place, depth - 1)
        a, b = self.term(place, depth - 1), self.term(place, depth - 1)
        if self.chance(0.15):
            return Term(f"({a} if {self.condition(place, depth - 1)} else {b})", max(a.bound, b.bound))
        return self.combine(a, b, place.type)

    def combine(self, a, b, type):
        """An elementwise function, of single elements or of whole tensors."""
        a, b = within(a, 2000, type), within(b, 2000, type)
        most = max(a.bound, b.bound)
        forms = [(f"({a} + {b})", 2 * most), (f"({a} - {b})", 2 * most), (f"({a} * {b})", a.bound * b.bound)] * 3
        forms += [(f"max({a}, {b})", most), (f"min({a}, -{b})", most), (f"(abs({a}) * 2 + {b})", 3 * most)]
        forms += [(f"(max({a}, 0) - sign({b}))", most + 1), (f"({a} % (abs({b}) + 1))", most)]
        if "f" in type:
            forms += [(f"floor({a} / (abs({b}) + 1))", most), (f"(round(4 * tanh({a})) + {b})", most + 4)]
        else:
            forms += [(f"({a} // {b})", most), (f"({a} ^ {b})", 2 * most), (f"(({a} * 506952113 + {b}) >> 2 & 15)", 15)]
        return Term(*self.random.choice(forms))

    def reduction(self, place, depth, over=None):
        """Over new indices, which may be given. Their ranges may be triangular or come from data."""
        over = over or self.indices(self.shape([1, 1, 1, 2], list(place.indices.values())))
        ranges, outer = [], place
        for name, size in over.items():
            limits = [str(size)]
            if outer.indices and self.chance(0.2):
                edge = self.affine(outer) if self.chance(0.8) else f"i64({self.load(outer)})"
                limits = self.random.choice([[f"min({edge} + 1, {size})"], [f"max(0, {edge})", str(size)]])
            ranges.append(f"{name} in range({', '.join(limits)})")
            outer = outer.inside({name: size})
        clause = f"for {', '.join(ranges)}" + (f" if {self.condition(outer)}" if self.chance(0.25) else "")
        return self.fold(self.term(outer, depth), clause, list(over.values()), place.type)

    def fold(self, term, clause, sizes, type):
        count, kind = (
            volume(sizes),
            self.random.choice(["sum"] * 6 + ["max", "max", "min", "prod", "any", "all", "arg"]),
        )
        if kind in ("max", "min"):  # the outer one replaces the infinity that stands for no element
            return Term(f"{kind}({kind}({term} {clause}), {'-' * (kind == 'max')}{min(term.bound, 99)})", term.bound)
        if kind == "prod":
            return Term(f"prod({type}(1 if {term} != 1 else -1) {clause})", 1)
        if kind in ("any", "all"):
            return Term(f"{type}({kind}({term} {'==' if kind == 'any' else '!='} 2 {clause}))", 1)
        if kind == "arg" and len(sizes) == 1:
            position = within(Term(f"arg{self.random.choice(['max', 'min'])}({term} {clause})", count), 100, "i32")
            return Term(f"{type}({position})", position.bound)
        term = within(term, EXACT // count, type)
        return Term(f"sum({term} {clause})", term.bound * count)


def element(tensor, subscripts):
    return f"{tensor.name}[{', '.join(subscripts)}]" if tensor.shape else tensor.name
