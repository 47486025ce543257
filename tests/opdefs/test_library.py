"""The library is clean, complete and documented."""

import re
import runpy
from pathlib import Path

import pytest

from akg.dsl.check import check, load_library

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def library():
    return load_library()


def test_the_library_has_no_errors_or_warnings(library):
    assert not check(library)


def test_no_two_files_define_one_name(library):
    assert sum(len(family.operators) for family in library.members) == len(library.operators)


def test_every_operator_has_a_comment_an_example_and_a_kernel(library):
    names = set(library.operators)
    assert {name for name in names if library.operators[name].doc} == names
    assert {example.operator.name for example in library.examples} == names
    lines = re.findall(r"^kernel \w+ = (\w+)", "\n".join(family.text for family in library.members), re.MULTILINE)
    assert set(lines) == names


def test_the_page_is_current():
    generator = runpy.run_path(str(DOCS / "generate_operators.py"))
    assert generator["PAGE"].read_text(encoding="utf-8") == generator["page"](), "run docs/generate_operators.py"
