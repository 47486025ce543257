"""Text as people write and save it."""

import pytest
from elaborated import findings

import akg
from akg.dsl.check import check, load_file

SOURCE = "# 加倍\nop f(输入: f32[N])\n\t-> (y: f32[N])\n{\n\ty =\u00a0输入 * 2\n}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_unicode_encoding_and_line_ending_is_read(tmp_path, encoding, newline):
    (path := tmp_path / "f.AKG").write_bytes(SOURCE.replace("\n", newline).encode(encoding))
    unit = load_file(path)
    assert (check(unit), unit.operators["f"].doc) == ([], "加倍")


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_another_encoding_is_refused_at_its_first_bad_byte(tmp_path, mark):
    (path := tmp_path / "f.akg").write_bytes(mark + "# one\r\n# café au lait".encode("latin-1"))
    assert "f.akg:2:6: error: the file is not UTF-8 text" in str(check(load_file(path))[0])


@pytest.mark.parametrize(
    "text",
    [
        "op op(kernel: f32[N], when: int = 1, priority: float = .5e1,) -> (split,) "
        "{\nimport = kernel\nsplit = import * when * priority;\n}",
        "op f(x: f32[N]) -> (y) {\n if N > 0xF { y = x }\n else if N > 1_0 { y = -x }\n"
        "\n # Otherwise\n else { y = (x\n + 1) }\n}",
        "op f(नमस्ते: f32[N], x2: f32[N]) -> (y) { y = नमस्ते + x2 } op g_2(x: f32[N]) -> (y) { y = f(x, x) }",
        "op when(x: f32[N]) -> (y) { y = x }\nfuse priority: when\n  -> when when uses < 2 priority 3",
        "",
    ],
)
def test_layout_and_soft_keywords(text):
    assert findings(text) == ""


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = max(x，x)", ":2:10: error: `，` is a full-width"),
        ("y = (x + 1", ":2:5: error: this `(` is never closed"),
        ("y = x +", "unexpected end of line: expected an expression"),
        ("if N > 1 { y = x } elif N > 0 { y = x }", "write `else if`"),
        ("return x", "assign the outputs"),
        ("y = x if N is None else x", "write `==`"),
        ("y = np.exp(x)", "no modules or methods"),
        ("y = x x", "unexpected `x`"),
        ("y = 1x", "`1x` is not a number"),
        ("y = " + "9" * 5000, "does not fit in 64 bits"),
        ("y = x² ", "`²`"),
        ("y = x $ 1", "unexpected character '$'"),
        ("require N > 0, 'oops", "never closed"),
        ("y = " + "-" * 5000 + "x", "nested deeper"),
        ("y = " + "(1 < " * 50 + "x" + " < 2)" * 50, "nested deeper"),
    ],
    ids=lambda text: text[:20],
)
def test_syntax_errors_name_their_cause(body, words):
    assert words in findings(f"op f(x: f32[N]) -> (y) {{\n{body}\n}}")


def test_a_long_line_is_shown_around_its_error():
    with pytest.raises(akg.CompileError) as refusal:
        akg.loads(f"op f(x: f32[N]) -> (y) {{ {'t = x; ' * 500}y = missing; {'t = x; ' * 500}}}")
    _, line, carets = str(refusal.value).splitlines()[:3]
    assert len(line) < 220
    assert line[carets.index("^") : len(carets)] == "missing"
