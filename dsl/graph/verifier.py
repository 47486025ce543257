"""What a legal Graph is. A breach is a bug in an importer or a pass."""

from __future__ import annotations

from akg.dsl.ir.graph import Definition, Graph, OperatorCall, operands_of, results_of
from akg.dsl.ir.types import Type
from akg.dsl.ir.verifier import require_legal, verify_expressions


def verify_graph(graph: Graph) -> Graph:
    sizes = frozenset(graph.sizes)
    defined = {tensor.name: tensor for tensor in graph.inputs}
    shown = frozenset().union(*(size.symbols for tensor in graph.inputs for size in tensor.shape))
    require_legal(shown == sizes, "the sizes are those that the inputs' shapes hold", shown ^ sizes)
    for precondition in graph.preconditions:
        tensors = list(verify_expressions([precondition.condition], sizes))
        require_legal(
            precondition.condition.type is Type.BOOL and not tensors, "a precondition tests sizes", precondition
        )
    for node in graph.nodes:
        for operand in operands_of(node):
            require_legal(defined.get(operand.name) is operand, "a tensor is defined before it is read", operand.name)
        if not isinstance(node, OperatorCall):
            subscripts = () if isinstance(node, Definition) else node.subscripts
            verify_expressions([node.value, *subscripts], sizes | {axis.symbol for axis in node.axes})
            require_legal(node.value.type is node.result.type, "a store does not convert", node.result.name)
        for result in results_of(node):
            require_legal(result.name not in defined, "a tensor is defined once", result.name)
            verify_expressions(list(result.shape), sizes)
            defined[result.name] = result
    for result in (*graph.outputs, *graph.updates.values()):
        require_legal(result.name in defined and result not in graph.inputs, "a node gives each result", result.name)
    for target, value in graph.updates.items():
        fits = target in graph.inputs and (target.type, target.shape) == (value.type, value.shape)
        require_legal(fits, "an update overwrites an input with its like", target.name)
    return graph
