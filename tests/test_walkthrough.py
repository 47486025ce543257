"""The listings in docs/architecture.md are what the compiler gives. AKG_UPDATE_GOLDEN=1 rewrites them."""

import os
import re
from pathlib import Path

import numpy as np

from akg.compiler.settings import Settings
from akg.dsl.graph.builder import GraphBuilder
from akg.dsl.ir.types import Type
from akg.runtime.graph_operators import GraphOperator

PAGE = Path(__file__).parents[1] / "docs/architecture.md"
LISTING = re.compile(r"(<!-- golden: (\w+) -->\n```text\n)(.*?)(```)", re.DOTALL)


def listings():
    x, w, b = (np.zeros(shape, np.float32) for shape in ((96, 64), (64, 64), 64))
    graph = GraphBuilder("layer")
    rows = graph.size("rows")
    with graph.at("the product", "product"):
        product = graph.call("@", graph.input("x", Type.F32, (rows, 64)), graph.weight("w", w))
    with graph.at("the bias", "biased"):
        biased = graph.call_elementwise("+", product, graph.weight("b", b))
    with graph.at("the activation", "active"):
        graph.output("y", graph.call("relu", biased))
    layer = GraphOperator(graph.finish(), Settings(target="cpu:x86-64-v3"))
    bound = layer.bind(w=w, b=b).explain(x)
    stages = {"graph": layer.source, "program": layer.explain(x, w, b).stage("program")}
    stages |= {"weights": bound.stage("program"), "inline": bound.stage("inline"), "kernels": bound.stage("kernels")}
    stages["loops"] = bound.stage("loops")
    return {name: text.rstrip("\n") + "\n" for name, text in stages.items()}


def test_the_listings_are_true():
    true = listings()
    if os.environ.get("AKG_UPDATE_GOLDEN"):
        PAGE.write_text(LISTING.sub(lambda found: found[1] + true[found[2]] + found[4], PAGE.read_text()))
    assert {found[2]: found[3] for found in LISTING.finditer(PAGE.read_text())} == true
