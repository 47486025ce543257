"""Operators and their calls: arguments, instances, weights and results."""
