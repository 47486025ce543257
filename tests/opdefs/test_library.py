"""The library is clean, complete and documented."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import akg.opdefs
from akg.dsl.check import check, examples_of, load_library
from akg.dsl.syntax.formatter import format_text
from akg.runtime.verification import named_results

DOCS = Path(__file__).parents[2] / "docs"
FILES = sorted(Path(akg.opdefs.__path__[0]).rglob("*.akg"))


@pytest.fixture(scope="module")
def library():
    return load_library()


def test_the_library_has_no_errors_or_warnings(library):
    assert not check(library)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_library_is_formatted(path):
    text = path.read_text(encoding="utf-8")
    assert format_text(text, str(path)) == text, "run `akg fmt opdefs`"


def test_no_two_files_define_one_name(library):
    assert sum(len(family.operators) for family in library.members) == len(library.operators)


def test_every_operator_has_a_comment_an_example_and_a_kernel(library):
    names = set(library.operators)
    assert {name for name in names if library.operators[name].doc} == names
    assert {example.operator.name for example in examples_of(library)} == names
    lines = re.findall(r"^kernel \w+ = (\w+)", "\n".join(family.text for family in library.members), re.MULTILINE)
    assert set(lines) == names


def test_the_page_is_current():
    generator = runpy.run_path(str(DOCS / "generate_operators.py"))
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["page"](), "run docs/generate_operators.py"


def test_the_examples_hold(library):
    operators = akg.ops(target="reference")
    for example in examples_of(library):
        results = named_results(operators[example.operator.name], example.arguments)
        for got, want in zip(results.values(), example.expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, err_msg=str(example.span))
