"""Damaged files give one of akg's errors or a right result, and never anything else.

Set AKG_TEST_MUTATIONS to try that many sources.
"""

import contextlib
import copy
import itertools
import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from generated import inputs
from generated.trials import Way, compare, compiled, input_shapes
from infos import Info, literal

import akg
from akg.backends import testing
from akg.dsl.check import examples_of, fusion_rules_of, kernels_of, load_text, specialise
from akg.dsl.check.checker import general_instances
from akg.dsl.reference import evaluate_on_sizes

ROOT = Path(__file__).parents[2]
DECLARATIONS = """
op pad[T: number](x: T[*S, N], by: ints[2] = 1, mode: str = "zeros", fill: T = 0) -> (y: T[*S, N + by[0] + by[1]]) {
  require by[0] >= 0 and len(by) == 2, "no cropping"
  if mode == "zeros" { y = fill } else { y = 1 }
  y[..., by[0]:by[0] + N] = x
}
op moments(x: f32[..., 2 * H], on: bool = true) -> (m, v) {
  m = reduce_mean(x, axis = -1, keepdims = on)
  v = moveaxis(broadcast(x[None, ...] ** 2, [2, size(x, 0), 2 * H]), 0, -1) / size(x) - rank(x)
}
op both(x: f32[3, 4]) -> (y) { a, b = moments(pad(x, [1, 1])); y = a + b[..., 0] }
kernel padded = pad(x: i32[B, 4], by = [1, 2])
example pad([1, 2], fill = 7) == [7, 1, 2, 7]
rewrite twice[T: float](x: T[M, K]) when K < M priority 2 { relu(relu(x)) => relu(x) }
split apart: exp | tanh -> contraction when target == "npu" and footprint <= 4 * 1024
"""
SOURCES = [*Path(testing.__file__).with_name("programs.akg").read_text().split("\n\n")[1:], *[DECLARATIONS] * 30]
ODD = """0 -1 1.5 1e999 99999999999999999999 nan None true "s" [] () [[1],2] ... * : , . ( ) [ ] { } = == += -> @ ** //
<< ~ not if else for in range sum argmax reshape concat f16 bool int ints T N x y op inout require \\ \0 ， 中"""


def mutated_source(random):
    tokens = re.findall(r"\w+|\.\.\.|->|[-+=<>*/]=|\s+|.", re.sub("#.*", "", random.choice(SOURCES)))
    places = [n for n, token in enumerate(tokens) if token.strip(" ")]
    for _ in range(random.choice([1, 1, 2])):
        token = tokens[place := random.choice(places)]
        alike = [tokens[n] for n in places if tokens[n].isalnum() == token.isalnum()] or [token]
        odd = random.choice(ODD.split())
        tokens[place] = random.choice(["", odd, odd, f"{token} {odd} ", random.choice(alike), random.choice(alike)])
    return "".join(tokens)


@contextlib.contextmanager
def refused_or_right(what):
    try:
        yield
    except Exception as error:
        error.add_note(f"for {what}")
        if not isinstance(error, akg.Error) or isinstance(error, akg.InternalError):
            raise


def instances(unit):
    """The Program of each kernel and example, of each generic operator at its general instance, and sizes for it."""
    programs = [specialise(kernel.operator, kernel.arguments) for kernel in kernels_of(unit)]
    programs += [specialise(example.operator, example.specs) for example in examples_of(unit)]
    for operator in unit.operators.values():
        if not any(kernel.operator is operator for kernel in kernels_of(unit)):
            with contextlib.suppress(StopIteration, akg.CallError):  # it needs attributes, or another rank
                programs.append(specialise(operator, next(general_instances(operator))))
    for program in programs:
        symbols, conditions = program.interface.sizes, [each.condition for each in program.interface.requirements]
        for values in itertools.product([5, 18, 4, 2, 1, 0], repeat=len(symbols)):
            if all(evaluate_on_sizes(condition, dict(zip(symbols, values, strict=True))) for condition in conditions):
                yield program, {symbol.name: value for symbol, value in zip(symbols, values, strict=True)}
                break


def run_mutant(text):
    """Runs all that the source defines, and gives how many Programs that was."""
    unit, random, count = load_text(text), np.random.default_rng(0), 0
    for program, sizes in instances(unit):
        executable, shapes = compiled(program, Way(), fusion_rules_of(unit)), input_shapes(program, sizes)
        for draw in (inputs.small, inputs.ordinary):
            # An integer may bound a loop, so it stays small.
            arguments = {t.name: (draw if t.type.is_float else inputs.small)(t.type, shapes[t], random) for t in shapes}
            compare(executable, program, program, arguments, sizes)
        count += 1
    return count


def test_a_mutated_source_is_refused_or_gives_the_right_results():
    assert run_mutant(DECLARATIONS) == 4
    runs = 0
    for number in range(int(os.environ.get("AKG_TEST_MUTATIONS", 80))):
        text, is_accepted = mutated_source(random.Random(number)), False
        with refused_or_right(text):
            akg.loads(text)
            is_accepted = True
        try:
            runs += run_mutant(text) if is_accepted else 0  # and now no error is a pass
        except Exception as error:
            error.add_note(f"for {text}")
            raise
    assert runs


def mutations(node):
    """Copies of a JSON value with one part missing or changed."""
    yield from (None, "x", -1, [], {})
    if isinstance(node, int):
        yield from (node + 1, 1 << 70)
    if isinstance(node, str):
        yield from {"f32": ["f64"], "i64": ["i8"], "in": ["out"], "out": ["in"]}.get(node, [])
    for key in node if isinstance(node, dict) else range(len(node))[:4] if isinstance(node, list) else ():
        del (shorter := copy.copy(node))[key]
        yield shorter
        for changed in mutations(node[key]):
            (other := copy.copy(node))[key] = changed
            yield other


def test_a_mutated_manifest_is_refused_or_gives_the_right_result(tmp_path):
    source = ROOT / "examples/c_caller/lookup.akg"
    subprocess.run([sys.executable, "-m", "akg", "build", source, "-o", tmp_path], check=True)
    path, table = tmp_path / "manifest.json", np.arange(8, dtype=np.float32).reshape(4, 2)
    manifest = json.loads(path.read_text())
    right = 0
    for mutated in mutations(manifest):
        path.write_text(text := json.dumps(mutated))
        with refused_or_right(text):
            built = akg.load_built(tmp_path)
            if "lookup" in built:
                assert built.lookup(table, np.array([3, 1])).tolist() == [[6, 7], [2, 3]]
                right += 1
                with pytest.raises(akg.BoundsError):
                    built.lookup(table, np.array([9]))
    assert right


def test_a_mutated_composite_kernel_is_refused_or_accepted(tmp_path):
    info, x = Info(), np.arange(6, dtype=np.float32).reshape(2, 3)
    scaled = info.op("Mul", [info.input(x), literal(2.0)])
    path = info.save(tmp_path, info.op("ReduceSum", [scaled], x[:, 0], axis=[1], keep_dims=False))
    right = 0
    for mutated in mutations(json.loads(path.read_text())):
        path.write_text(text := json.dumps(mutated))
        wanted = None
        with refused_or_right(text):
            wanted = akg.from_composite(path, target="reference")(x)
        if wanted is not None:  # A change may give it another meaning, but only one.
            np.testing.assert_equal(akg.from_composite(path)(x), wanted, err_msg=text)
            right += np.array_equal(wanted, [6, 24])
    assert right
