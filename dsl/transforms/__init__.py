"""Passes from Program to Program: normal forms, CSE, inlining and FMA formation."""
