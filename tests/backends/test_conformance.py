import pytest

from akg.backends.api import Executable
from akg.backends.cpu import Cpu
from akg.backends.reference import Reference
from akg.backends.testing import Device, cases, check_case, conformance_test
from akg.dsl.errors import CompileError

test_cpu = conformance_test(Cpu())
test_reference = conformance_test(Reference())


def check(name, backend, refuses=(), device=None):
    [case] = [case for case in cases(refuses) if case.name == name]
    check_case(case, backend, backend.target(backend.name), refuses, device)


class Tampering(Reference):
    """The reference, with something done to its arrays and its fault afterwards."""

    def __init__(self, tamper):
        self.tamper = tamper

    def load(self, artifact):
        honest, tamper = super().load(artifact), self.tamper

        class Tampered(Executable):
            def run(self, arrays, sizes, threads):
                return tamper(arrays, honest.run(arrays, sizes, threads))

        return Tampered()


class Refusing(Reference):
    def compile(self, program, target, options, symbol):
        raise CompileError.at(None, "not here")


def spoil_the_tail(arrays, fault):
    arrays[-1].flat[-1:] = 77


@pytest.mark.parametrize(
    ("name", "tamper", "complaint"),
    [
        ("product-dynamic", spoil_the_tail, r"y\[4, 18\] is 77"),
        ("normalise-small", spoil_the_tail, r"y\[4, 18\] is 77"),
        ("read_past_the_end", lambda arrays, fault: None, "gave no fault"),
        ("read_past_the_end", lambda arrays, fault: fault._replace(index=0), "should give Fault"),
    ],
)
def test_a_wrong_answer_fails(name, tamper, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check(name, Tampering(tamper))


def test_a_refusal_must_be_declared():
    check("accumulate", Refusing(), ["scatter"])
    check("erf-f32", Refusing(), ["erf"])
    with pytest.raises(AssertionError, match="not here"):
        check("math-f32", Refusing(), ["erf"])


def test_what_is_declared_must_be_refused():
    with pytest.raises(AssertionError, match="lacks scatter, but compiled"):
        check("accumulate", Reference(), ["scatter"])


def test_a_misspelt_declaration_is_an_error():
    with pytest.raises(ValueError, match="scater"):
        cases(["scater"])


def test_results_come_back_through_the_device():
    with pytest.raises(AssertionError, match="but should be"):
        check("product-small", Reference(), device=Device(upload=lambda array: array, download=lambda array: -array))
