from html.parser import HTMLParser

import numpy as np
import pytest

import akg
from akg.backends.api import Artifact, Backend
from akg.backends.cpu import Cpu

SOURCE = """op rows(x: f32[M, N], s: f32) -> (y: f32[M, N]) {
  e = exp(x * s)
  total[i] = sum(e[i, j] for j)
  y = relu(e / total[:, None])
}
op scatter(x: f32[N], at: i64[N]) -> (y: f32[N]) {
  y = 0
  y[at[i]] += x[i]
}
op total(x: f32[N]) -> (y: f32) { y = reduce_sum(x * x) }
op twice(x: f32[N]) -> (y: f32[N]) { y = x * 2 }
rewrite doubling(x: f32[N]) { x * 2 => x + x }
"""
X = np.zeros((64, 256), np.float32)
TARGET = "cpu:x86-64-v3"  # whose schedules are the same on every machine


def explain(name, *arguments, extra="", **options):
    return akg.loads(SOURCE + extra, target=TARGET, **options)[name].explain(*arguments)


def refusals(explanation):
    return {(each.producer, each.consumer): each.reason for each in explanation.facts.decisions if not each.fused}


def test_a_kernel_lists_its_statements_with_their_lines_and_the_rules_that_joined_them():
    explanation = explain("rows", X, 2)
    [kernel] = explanation.facts.kernels
    found = {each.tensor: (each.place.line, each.kind) for each in kernel.statements}
    assert (found["e"], found["total"], found["y"]) == ((2, "pointwise"), (3, "reduction"), (4, "pointwise"))
    assert (kernel.statements[0].fate, kernel.statements[0].arguments) == ("registers", ["x", "s"])
    assert (kernel.statements[-1].fate, kernel.statements[-1].calls[0]) == ("result", "relu")
    assert not refusals(explanation)
    assert "<text>:3  total[i] = sum(e[i, j] for j)" in str(explanation)
    assert "`fuse rows`" in str(explanation)


def test_bytes_are_counted_fused_and_unfused():
    facts, full, column = explain("rows", X, 2).facts, X.nbytes, 64 * 4
    assert (facts.fused.kernels, facts.fused.bytes_moved, facts.fused.workspace) == (1, 2 * full + 4, 0)
    # Multiply, exp, divide and relu each read and write a full tensor; the sum reads one.
    assert (facts.unfused.kernels, facts.unfused.bytes_moved) == (5, 9 * full + 2 * column + 4)
    assert facts.unfused.workspace >= 2 * full


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"extra": "split apart: reduction -> any"}, "`split apart`"),
        ({"fuse": False}, "fusion is turned off"),
        ({"memory_limit": 1}, "memory limit of 1 bytes"),
    ],
)
def test_a_refusal_names_its_cause(settings, reason):
    explanation = explain("rows", X, 2, **settings)
    assert reason in next(text for (producer, _), text in refusals(explanation).items() if producer == "total")
    assert reason in str(explanation).partition("not fused")[2]


def test_statements_that_set_one_tensor_go_to_their_own_kernels():
    facts = explain("scatter", X[0], np.zeros(256, np.int64)).facts
    assert [[each.place.line for each in kernel.statements] for kernel in facts.kernels] == [[7], [8]]
    assert [(flow.source, flow.sink) for flow in facts.flows] == [((0, 0), (1, 0))]


def test_a_reduction_in_parts_is_shown_with_the_kernel_that_combines_them():
    first, second = explain("total", np.zeros(1 << 22, np.float32)).facts.kernels
    assert [each.fate for each in first.statements] == ["registers", "partial results"]
    assert [each.formula for each in second.statements] == ["combines the partial results"]


def test_a_rewrite_is_listed_where_it_fired():
    assert [(each.rule, each.place.line) for each in explain("twice", X[0]).facts.rewrites] == [("doubling", 11)]


def test_each_stage_can_be_read():
    explanation = explain("rows", X, 2)
    assert explanation.stage("program").startswith("op rows(in x: f32[64, 256]")
    assert "kernel y grid(" in explanation.stage("kernels")
    assert "\ndomain: " in explanation.stage("schedule")
    assert "@akg_kernel(" in explanation.stage("code")
    assert "%ymm" in explanation.stage("assembly")
    with pytest.raises(akg.CallError, match=r"there is no stage asm; there are program, .*, schedule, llvm, assembly"):
        explanation.stage("asm")


def test_a_backend_shows_its_text_files_and_notes_by_default(monkeypatch):
    def generate(self, module, target, symbol):
        files = {f"{symbol}.c": b"void f();", f"{symbol}.o": b"\x7fELF\0", f"{symbol}.bin": b"\xff"}
        return Artifact(symbol, module.interface, files, {"notes": ["uses 12 registers"]})

    monkeypatch.setattr(Cpu, "generate", generate)
    monkeypatch.setattr(Cpu, "listings", Backend.listings)
    explanation = explain("twice", X[0])
    assert list(explanation.stages().items())[-1] == ("c", "void f();")
    assert str(explanation).endswith("notes\n  uses 12 registers")


def test_a_target_without_a_schedule_is_refused():
    with pytest.raises(akg.Error, match="reference neither fuses nor tiles"):
        akg.loads(SOURCE, target="reference").twice.explain(X[0])


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def count(self, style):
        return sum(style in attributes.get("class", "").split() for tag, attributes in self.tags if tag == "g")


def test_the_page_draws_a_box_for_each_kernel_and_needs_nothing_else():
    page = Page(explain("rows", X, 2, fuse=False).html())
    assert (page.count("kernel"), page.count("statement"), page.count("stored")) == (5, 5, 5)
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)
    assert "url(" not in page.text and "@import" not in page.text


def test_source_text_and_file_names_stay_text_on_the_page(tmp_path):
    remark = '</title></svg><script>alert("&amp;")</script>'
    (path := tmp_path / "<img>.akg").write_text(f"op 加(x: f32[N]) -> (y: f32[N]) {{ y = x + 1 }}  # {remark}", "utf-8")
    page = Page(akg.load(path)["加"].explain(X[0]).html())
    assert not {"script", "img"} & {tag for tag, _ in page.tags}
    assert remark in page.text and "<img>.akg:1" in page.text
