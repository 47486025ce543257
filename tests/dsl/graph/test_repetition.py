"""A call that a graph makes again is copied, and the copy means what elaborating it would."""

import numpy as np
import pytest
from scheduled import assert_close, normal, softmax

import akg
from akg.compiler.settings import Settings
from akg.dsl.elaborate.walker import calls
from akg.dsl.graph.builder import GraphBuilder
from akg.dsl.graph.repetition import RepeatedCalls
from akg.dsl.ir.printer import format_program
from akg.dsl.ir.types import Type
from akg.runtime.graph_operators import GraphOperator


def stack(depth, type=Type.F32):
    graph = GraphBuilder("stack")
    x = graph.input("x", type, (graph.size("rows"), 8))
    for n in range(depth):
        with graph.at(f"layer {n}", f"layer{n}"):
            x = graph.call("softmax", graph.call("@", x, graph.input(f"w{n}", type, (8, 8))))
    graph.output("y", x)
    return GraphOperator(graph.finish(), Settings())


def test_each_distinct_call_is_elaborated_once(monkeypatch):
    names, call = [], calls.call_by_name
    monkeypatch.setattr(calls, "call_by_name", lambda *given: names.append(given[1]) or call(*given))
    stack(4).specialisation([("n", 8), *[(8, 8)] * 4])
    assert names == ["@", "softmax"]


@pytest.mark.parametrize("type", [Type.F32, Type.F16])
def test_the_program_is_the_one_that_elaborating_every_call_gives(monkeypatch, type):
    def program():
        made = stack(3, type).specialisation([("n", 8), *[(8, 8)] * 3]).program
        return format_program(made), [(each.origin.place, [c.name for c in each.origin.calls]) for each in made.body]

    copied = program()
    monkeypatch.setattr(RepeatedCalls, "expand", lambda self, node, arrays, elaborate: elaborate(self.frame))
    assert copied == program()


def test_the_layers_read_their_own_weights():
    want, weights = (x := normal(5, 8)), [normal(8, 8, seed=n) for n in range(3)]
    for weight in weights:
        want = softmax(want @ weight)
    assert_close(stack(3)(x, *weights), want)


def test_calls_that_differ_in_a_number_or_share_an_operand_are_told_apart():
    graph = GraphBuilder("pairs")
    a, b = (graph.input(name, Type.F32, (3,)) for name in "ab")
    for n, operands in enumerate([(a, a), (a, b), (a, 0.0), (a, -0.0)]):
        graph.output(f"y{n}", graph.call_elementwise("*", *operands))
    results = GraphOperator(graph.finish(), Settings())(np.full(3, 2, "f4"), np.full(3, 3, "f4"))
    assert [str(each[0]) for each in results] == ["4.0", "6.0", "0.0", "-0.0"]


def test_a_failed_check_names_its_own_node():
    graph = GraphBuilder("lookups")
    table = graph.input("table", Type.F32, (4, 2))
    for name in ("first", "second"):
        ids = graph.input(f"{name}_ids", Type.I64, (1,))
        with graph.at(f"the {name} lookup", name):
            graph.output(f"{name}_rows", graph.call("index_select", table, 0, ids, shape=(1, 2)))
    with pytest.raises(akg.BoundsError, match="the second lookup"):
        GraphOperator(graph.finish(), Settings())(normal(4, 2), np.array([1]), np.array([4]))
