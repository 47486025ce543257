import re

import pytest

from akg.backends.cpu.machine import assembly
from akg.backends.cpu.peak import emit_peak
from akg.backends.cpu.targets import find_target
from akg.dsl.ir.types import Type


@pytest.mark.parametrize(("type", "suffix"), [(Type.F32, "ps"), (Type.F64, "pd")])
def test_the_peak_loop_holds_its_multiply_adds_and_touches_no_memory(type, suffix):
    target = find_target("cpu:x86-64-v3")
    loop = re.search(r"(?s)(\.LBB\w+):((?:(?!\.LBB\w+:).)*?)j\w+\s+\1", assembly(emit_peak(target, type), target))[2]
    assert len(re.findall(rf"vfmadd\d+{suffix}\s+%ymm", loop)) == 12
    assert "(%" not in loop
