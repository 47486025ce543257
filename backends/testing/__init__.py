"""The conformance kit, which checks a backend against the reference. In a plugin's own tests:

    from akg.backends.testing import conformance_test

    test_conformance = conformance_test(MyBackend(), "mine:simulator", refuses=["scatter"])

docs/plugins.md lists what `refuses` may hold.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from akg.backends.api import Backend
from akg.backends.testing.cases import Case, cases
from akg.backends.testing.runs import Device, check_case

__all__ = ["Case", "Device", "cases", "check_case", "conformance_test"]


def conformance_test(
    backend: Backend, target: str | None = None, *, refuses: Collection[str] = (), device: Device | None = None
) -> Callable[[Case], None]:
    """A pytest test with one instance for each case. What `refuses` names must be refused, and all else be right."""
    import pytest

    def test(case: Case) -> None:
        check_case(case, backend, backend.target(target or backend.name), refuses, device)

    return pytest.mark.parametrize("case", cases(refuses), ids=lambda case: case.name)(test)
