from akg.compiler.artifacts import symbol_for


def test_symbols_are_safe_and_distinct_even_without_case():
    names = ["add", "Add", "ADD", "add_", "_add", "add_workspace", "加", "减", "a" * 300, "a" * 301, "int"]
    symbols = list(map(symbol_for, names))
    assert symbols[0] == "akg_add" and "akg_add_workspace" not in symbols
    assert len({symbol.lower() for symbol in symbols}) == len(names)
    assert all(symbol.isascii() and symbol.isidentifier() and len(symbol) < 80 for symbol in symbols)
