from scheduled import normal

import akg
from akg.dsl.analysis.work import Sizes
from akg.dsl.ir.program import assignments


def test_a_slice_that_shrinks_is_measured_at_the_middle_of_its_loop():
    source = "op f(inout a: f32[N]) { for k in range(N) { a[k:] *= 2 } }"
    program = akg.loads(source).f.compilation(normal(1000)).program
    assert {Sizes(program).points(each.axes) for each in assignments(program.body)} == {500}
