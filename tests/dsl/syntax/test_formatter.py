import random
import re

import pytest

from akg import CompileError
from akg.dsl.check import load_text
from akg.dsl.syntax.formatter import format_text

TIDY = """\
import "other.akg"  # with  its   spaces

# 文档: a  "comment"
op f[T: float](x: T[*S, 2 * N], inout 和: T[], kernel: ints[2] = (1, -2),
               mode: str = "a  #b")
    -> (y: T[*S, N, 1,
                 N]) {
  # inside
  a = -x[..., 1:-1, ::2, :] ** -2 - (not (x > 0)) * ~1; b: T[N] = 0
  for t in range(N) {
    if t > 0 and (t < 3) { 和 += 1e-5 } else {
      y[i, j] = sum(
        x[i + r, j + s] * g(x, axis = -1)  # why
        for r in range(3), s in range(3),
            u in range(2)
      )
    }
  }
}

rewrite r[T: float](a: T[N]) when (N > 1) priority -5 {
  a * 2
      => a + a
}
kernel k = f(x: f32[B, 4], mode = 'x'); example g([[1, 2], [3, 4]]) == [0xFF, .5]
fuse rows: reduction -> pointwise | any when bytes <= 256 * 1024
"""

MESSY = """\ufeff

import"other.akg"# with  its   spaces \t\r
\r
\r
   # 文档: a  "comment"
op  f [T:float] (x :T[ * S,2*N ],inout 和:T [ ],kernel:ints[2]=(1,- 2),
mode:str="a  #b" )
->(y:T[*S,N,1,
          N]){
# inside
\ta=- x[...,1 : -1, : :2, : ]**-2-(not(x>0))*~ 1 ;b:T[N]=0
for t in range (N){
if t>0 and(t<3){和+=1e-5}else{
y[i,j]=sum(
x[i+r,j+s]*g(x,axis=-1)# why
for r in range(3),s in range(3),
    u in range(2)
)
}
      }
 }

rewrite r[T:float](a:T[N])when(N>1)priority-5{
a*2
=>a+a
}
kernel\u00a0k=f(x:f32[B,4],mode='x');example g([[1,2],[3,4]])==[0xFF,.5]
fuse rows :reduction->pointwise|any when bytes<=256*1024"""


def test_spaces_and_indentation_are_set_while_comments_and_line_breaks_stay():
    assert format_text(MESSY) == TIDY


def test_formatted_text_stays_as_it_is():
    assert format_text(TIDY) == TIDY


def test_a_blank_line_still_parts_a_comment_from_an_operator():
    unit = load_text(format_text("# apart\n\n\n\n  # near\n op f(x: f32) -> (y: f32) { y = x }"))
    assert unit.operators["f"].doc == "near"


@pytest.mark.parametrize(("text", "formatted"), [("", ""), (" \n\n", ""), ("  #only", "#only\n")])
def test_a_file_may_hold_no_declaration(text, formatted):
    assert format_text(text) == formatted


def test_every_syntax_error_is_reported():
    with pytest.raises(CompileError) as raised:
        format_text("op f(x: f32) -> (y) { y = x + }\nop g(x: f32) -> (y) { y = (x }\n", "bad.akg")
    assert [str(found.span) for found in raised.value.diagnostics] == ["bad.akg:1:31", "bad.akg:2:27"]


@pytest.mark.parametrize("seed", range(10))
def test_any_spacing_is_settled_in_one_pass(seed):
    rng = random.Random(seed)
    scattered = re.sub(r"(?m)^ *|(?<=[,(\[])", lambda _: " " * rng.randrange(9), TIDY)
    once = format_text(scattered)
    assert format_text(once) == once
    assert [line.strip() for line in once.splitlines()] == [line.strip() for line in TIDY.splitlines()]
