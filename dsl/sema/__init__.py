"""Semantic analysis: source units, name resolution, the type rules and diagnostics."""
