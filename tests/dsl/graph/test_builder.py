"""Each graph runs twice: expanded directly, and from its printed source."""

import ml_dtypes
import numpy as np
import pytest

import akg
from akg.compiler.settings import Settings
from akg.dsl.graph import movement
from akg.dsl.graph.builder import GraphBuilder
from akg.dsl.graph.sizes import decide, exact_quotient, greatest, least
from akg.dsl.graph.terms import all_of, function, in_range, term, where
from akg.dsl.ir.types import Type
from akg.runtime.graph_operators import GraphOperator


@pytest.fixture(params=["expanded", "printed"])
def compiled(request):
    def compile_graph(builder):
        operator = GraphOperator(builder.finish(), Settings())
        return operator if request.param == "expanded" else akg.loads(operator.source)[operator.name]

    return compile_graph


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def test_a_layer_serves_several_batches(compiled):
    graph = GraphBuilder("layer")
    x, w = graph.input("x", Type.F32, (graph.size("batch"), 6)), graph.weight("w", weight := floats(6, 4))
    graph.weight("unused", floats(2))
    y = graph.define((x.shape[0], 4), lambda i, j: graph.reduce("sum", [6], lambda k: x[i, k] * w[k, j]))
    graph.output("y", graph.call_elementwise("+", graph.call("relu", y), -1.5))
    layer = compiled(graph)
    assert list(graph.weights) == ["w"]
    for batch in (0, 1, 2, 3, 5, 9):
        np.testing.assert_allclose(layer(x := floats(batch, 6), weight), np.maximum(x @ weight, 0) - 1.5, atol=1e-5)


def test_views_compose(compiled):
    graph = GraphBuilder("views")
    x = graph.input("x", Type.I32, (n := graph.size("n"), 6))
    window = movement.narrow(x, 0, greatest(n - 3, 0), least(n, 3))
    backwards = movement.narrow(movement.transpose(window, [1, 0]), 0, 5, 3, -2)
    joined = movement.concatenate([movement.pad(backwards, [(1, -1), (0, 0)], 7), backwards], 0)
    graph.output("y", movement.reshape(joined, (1, least(n, 3) * 6)))
    views = compiled(graph)
    for rows in (1, 2, 3, 4, 5, 8):
        x = np.arange(rows * 6, dtype=np.int32).reshape(rows, 6)
        part = x[-3:].T[::-2]
        want = np.concatenate([np.full_like(part[:1], 7), part[:-1], part]).reshape(1, -1)
        np.testing.assert_array_equal(views(x), want)


def test_a_half_float_is_rounded_at_every_node(compiled):
    graph = GraphBuilder("halves")
    x = graph.input("x", Type.BF16, (50,))
    tripled, added = graph.map(lambda a: a * 3, x), graph.call_elementwise("+", x, 0.3)
    graph.output("wide", movement.convert(tripled, Type.F32))
    graph.output("also_wide", movement.convert(added, Type.F32))
    graph.output("is_tenth", graph.map(lambda a: a == term(0.1).to(Type.BF16), x))
    x = np.linspace(0.1, 5, 50).astype(ml_dtypes.bfloat16)
    wide, also_wide, is_tenth = compiled(graph)(x)
    np.testing.assert_array_equal(wide, (x.astype("f4") * 3).astype(x.dtype).astype("f4"))
    np.testing.assert_array_equal(also_wide, (x.astype("f4") + np.float32(0.3)).astype(x.dtype).astype("f4"))
    assert is_tenth.tolist() == [True] + [False] * 49


def test_printing_keeps_types_and_precedence(compiled):
    graph = GraphBuilder("spelling")
    a, u = graph.input("a", Type.I8, (4,)), graph.input("u", Type.U64, (4,))
    graph.output("wrapped", graph.map(lambda a: -(a - (a - 100)) * (a // (3 - a)), a, type=Type.I8))
    graph.output("large", graph.map(lambda u: u ^ term(-2).to(Type.U64), u))
    graph.output("chosen", graph.define((4,), lambda i: where(all_of(in_range(i - 1, 4), ~(a[i] > 5)), a[i - 1], -1)))
    graph.output("roots", graph.define((4,), lambda i: function("sqrt", i.to(Type.F32)) ** -2.0))
    a, u = np.array([-128, 2, 7, 1], np.int8), np.array([0, 1, 2**63, 5], np.uint64)
    wrapped, large, chosen, roots = compiled(graph)(a, u)
    np.testing.assert_array_equal(wrapped, (-100 * (a.astype(int) // (3 - a.astype(int)))).astype(np.int8))
    np.testing.assert_array_equal(large, u ^ np.uint64(2**64 - 2))
    assert chosen.tolist() == [-1, -128, -1, 7]
    np.testing.assert_allclose(roots, [np.inf, 1, 1 / 2, 1 / 3], rtol=1e-6)


@pytest.mark.parametrize(("combine", "want"), [(None, [3, 5, -4]), ("add", [9, 5, 1]), ("max", [5, 5, 5])])
def test_a_scatter_takes_its_points_in_order(compiled, combine, want):
    graph = GraphBuilder("scatter")
    at, x = graph.input("at", Type.I64, (3,)), graph.input("x", Type.F16, (3,))
    base = movement.full(graph, (3,), 5, Type.F16)
    graph.output("y", graph.scatter(base, (3,), lambda i: [at[i]], lambda i: x[i], combine))
    assert compiled(graph)(np.array([0, 2, 0]), np.array([1, -4, 3], np.float16)).tolist() == want


def test_updates_happen_after_every_read(compiled):
    graph = GraphBuilder("swap")
    a, b = graph.input("a", Type.F32, (2,)), graph.input("b", Type.F32, (2,))
    graph.update(a, b)
    graph.update(b, movement.narrow(a, 0, 1, 2, -1))
    a, b = np.array([1, 2], np.float32), np.array([3, 4], np.float32)
    compiled(graph)(a, b)
    assert (a.tolist(), b.tolist()) == ([3, 4], [2, 1])


@pytest.mark.parametrize("view", [lambda x: movement.narrow(x, 0, 2, 3), lambda x: movement.narrow(x, 0, 2, 1)])
@pytest.mark.parametrize("position", [-1, 3])
def test_an_index_into_a_view_is_checked_against_the_view(view, position):
    graph = GraphBuilder("gather")
    x, at = graph.input("x", Type.F32, (8,)), graph.input("at", Type.I64, (1,))
    with graph.at("net.onnx: node pick (Gather)"):
        part = view(x)
        graph.output("y", graph.define((1,), lambda i: part[at[i]]))
    with pytest.raises(akg.BoundsError, match=rf"^net.onnx: node pick \(Gather\): error: index {position} is out"):
        GraphOperator(graph.finish(), Settings())(floats(8), np.array([position]))


def test_an_error_within_a_library_operator_names_the_node():
    graph = GraphBuilder("lookup")
    at, table = graph.input("at", Type.I64, (1,)), graph.input("table", Type.F32, (4, 2))
    with graph.at("node 7"):
        graph.output("y", graph.call("embedding", at, table, shape=(1, 2), type=Type.F32))
    with pytest.raises(akg.BoundsError, match=r"^node 7: error: index 4 is out of range"):
        GraphOperator(graph.finish(), Settings())(np.array([4]), floats(4, 2))


def test_sizes_that_meet_in_a_broadcast_must_be_equal():
    graph = GraphBuilder("sum")
    a, b = (graph.input(name, Type.F32, (graph.size(f"{name}_rows"),)) for name in "ab")
    with graph.at("node add"):
        graph.output("y", graph.map(lambda a, b: a + b, a, b))
    add = GraphOperator(graph.finish(), Settings())
    for size in (2, 3, 4, 5):
        np.testing.assert_array_equal(add(x := floats(size), x), x + x)
    with pytest.raises(akg.CallError, match=r"^node add: the shapes \[a_rows\] and \[b_rows\] do not broadcast"):
        add(floats(6), floats(7))


def test_what_can_never_be_right_is_refused_at_its_node():
    graph = GraphBuilder("bad")
    a, b = graph.input("a", Type.F32, (2,)), graph.input("b", Type.F32, (3,))
    with pytest.raises(akg.CompileError, match=r"^node 1: error: the shapes \[2\] and \[3\]"), graph.at("node 1"):
        graph.map(lambda a, b: a + b, a, b)


def test_sizes_are_integers_whenever_they_can_be():
    graph = GraphBuilder("sizes")
    n, m = graph.size("n"), graph.size("m")
    assert (n + 2 - n, least(n + 1, 0), greatest(n, -1), exact_quotient(n * m * 6, n * 2)) == (2, 0, n, m * 3)
    assert (decide(n >= 0), decide(n + 1 <= 0), decide(n < m)) == (True, False, None)


def test_prefix_operators_choices_and_casts_are_calls(compiled):
    graph = GraphBuilder("signs")
    x, mask = graph.input("x", Type.F32, (3,)), graph.input("mask", Type.BOOL, (3,))
    chosen = graph.call_elementwise("where", graph.call("not", mask), graph.call("-", x), 7.5, type=Type.F32)
    graph.output("y", graph.call("i8", chosen, type=Type.I8))
    assert compiled(graph)(np.array([1, 2, -3], "f4"), np.array([False, True, False])).tolist() == [-1, 7, 3]


def test_an_output_keeps_its_reserved_name(compiled):
    graph = GraphBuilder("names")
    x, name = graph.input("x", Type.F32, (2,)), graph.reserve("y/0")
    with graph.at("node 1", "y_0"):
        y = graph.named(graph.call("abs", graph.call("-", x)), name)
    with graph.at("node 2"):
        graph.output("z", graph.call("+", y, graph.named(y, "copy")))
    graph.output(name, y)
    names = compiled(graph)
    assert (names.outputs, [each.tolist() for each in names(np.array([1, -2], "f4"))]) == (
        ["z", "y_0"],
        [[2, 4], [1, 2]],
    )


def test_rules_see_through_the_rounding_of_half_floats(tmp_path):
    graph = GraphBuilder("halves")
    x = graph.input("x", Type.F16, (64,))
    graph.output("y", graph.call("tanh", graph.call("sin", graph.call("-", graph.call("-", x)))))
    (rules := tmp_path / "rules.akg").write_text(
        "rewrite twice(x: f16[N]) { -(-x) => x }\nsplit apart: sin -> tanh priority 9"
    )
    halves = GraphOperator(graph.finish(), Settings().updated(rules=[rules]))
    explanation = str(halves.explain(np.ones(64, np.float16)))
    assert "twice" in explanation
    assert "`split apart`" in explanation


@pytest.mark.parametrize("reads_old_last", [False, True])
def test_scatters_into_an_updated_input_hide_no_old_element(compiled, reads_old_last):
    graph = GraphBuilder("append")
    cache, at = graph.input("cache", Type.F16, (4,)), graph.input("at", Type.I64, (1,))
    old = graph.map(lambda element: element, cache)
    once = graph.scatter(cache, (1,), lambda i: [at[i]], lambda i: 7)
    twice = graph.scatter(once, (2,), lambda i: [i], lambda i: old[i + 1])
    graph.update(cache, twice)
    graph.output("y", graph.map(lambda old, new: old * 10 + new, cache if reads_old_last else old, twice))
    cache = np.arange(4, dtype=np.float16)
    assert compiled(graph)(cache, np.array([2])).tolist() == [1, 12, 27, 33]
    assert cache.tolist() == [1, 2, 7, 3]


def test_an_operand_that_a_rewrite_gives_back_keeps_its_old_elements(tmp_path):
    graph = GraphBuilder("reset")
    x = graph.input("x", Type.F32, (2,))
    same = graph.call("-", graph.call("-", x))
    graph.update(x, movement.full(graph, (2,), 0, Type.F32))
    graph.output("y", graph.call("+", same, 1))
    (rules := tmp_path / "rules.akg").write_text("rewrite twice(x: f32[N]) { -(-x) => x }")
    y = GraphOperator(graph.finish(), Settings().updated(rules=[rules]))(x := np.array([3, 4], np.float32))
    assert (x.tolist(), y.tolist()) == ([0, 0], [4, 5])
