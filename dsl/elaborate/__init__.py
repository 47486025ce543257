"""Turns the syntax of an operator, with given argument types and sizes, into a Program."""
