"""`%%akg` in a real IPython shell."""

from html.parser import HTMLParser

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import akg


@pytest.fixture
def shell(tmp_path):
    settings = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell(config=settings, ipython_dir=str(tmp_path))
    assert shell.run_cell("%load_ext akg").success
    return shell


def test_a_cell_defines_its_operators_and_defines_them_again(shell):
    for factor in (2, 3):
        shell.run_cell(f"%%akg target='reference'\nop scale(x: f32[N]) -> (y) {{ y = x * {factor} }}")
        assert shell.run_cell("scale([1, 2]).tolist()").result == [factor, 2 * factor]
    assert shell.user_ns["scale"].scope.settings.target == "reference"


def test_a_cell_calls_the_operators_of_earlier_cells(shell, tmp_path):
    (tmp_path / "one.akg").write_text("op one_more(x: f32[N]) -> (y) { y = x + 1 }")
    start = "%%akg target='reference'\n"
    shell.run_cell(f'{start}import "{tmp_path}/one.akg"\nop first(x: f32[N]) -> (y) {{ y = one_more(x) }}')
    shell.run_cell(start + "op second(x: f32[N]) -> (y) { y = first(x) * 2 }")
    first = shell.user_ns["first"]
    shell.run_cell(third := start + "op third(x: f32[N]) -> (y) { y = second(x) * 10 }")
    assert shell.run_cell("third([1]).tolist()").result == [40] and shell.user_ns["first"] is first
    shell.run_cell(start + "op first(x: f32[N]) -> (y) { y = -x }")
    shell.run_cell(third)
    assert shell.run_cell("third([1]).tolist()").result == [40]
    shell.run_cell(start + "op second(x: f32[N]) -> (y) { y = first(x) * 2 }")
    shell.run_cell(third)
    assert shell.run_cell("third([1]).tolist()").result == [-20]


def test_an_earlier_operator_keeps_its_callees(shell):
    start = "%%akg target='reference'\n"
    shell.run_cell(start + "op a(x: f32[N]) -> (y) { y = x + 1 }\nop b(x: f32[N]) -> (y) { y = relu(a(x)) }")
    shell.run_cell(start + "op a(x: f32[N]) -> (y) { y = x + 100 }")
    shell.run_cell(start + "op relu(x: f32[N]) -> (y) { y = x * 10 }\nop c(x: f32[N]) -> (y) { y = b(x) + relu(a(x)) }")
    assert shell.run_cell("b([0]).tolist(), c([0]).tolist()").result == ([1], [1001])


def test_a_traceback_shows_only_the_users_code(shell, capsys):
    shell.run_cell("%%akg target='reference'\nop f(x: f32[N]) -> (y) { y = x }")
    shell.run_cell("def mine():\n    f([1], [2])\nmine()")
    shown = capsys.readouterr().out
    assert "takes at most 1 argument," in shown and "mine" in shown and "calls.py" not in shown


def test_errors_and_warnings_cite_the_cells_own_lines(shell, capsys):
    result = shell.run_cell("%%akg\nop f(x: f32[N]) -> (y) {\n  y = x ^ 2\n}")
    assert isinstance(result.error_in_exec, akg.CompileError)
    shown = capsys.readouterr().out
    assert " 3 |   y = x ^ 2" in shown and "Traceback" not in shown
    shell.run_cell("%%akg\nop f(x: f32[N]) -> (y) { t = x; y = x }")
    assert "`t` is never read" in capsys.readouterr().err
    assert "takes options such as" in str(shell.run_cell("%%akg --fast\n# nothing").error_in_exec)


def test_an_explanation_draws_itself(shell):
    shell.run_cell("%%akg\nop f(x: f32[N]) -> (y) { y = exp(x) + 1 }")
    forms, _ = shell.display_formatter.format(shell.run_cell("f.explain([1, 2])").result)
    frames = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: frames.append((tag, dict(attributes)))
    parser.feed(forms["text/html"])
    [(tag, attributes)] = frames  # in a frame, so that its styles stay out of the notebook
    assert tag == "iframe" and "<svg" in attributes["srcdoc"] and "exp(x)" in attributes["srcdoc"]
    assert "kernel 1" in forms["text/plain"]
