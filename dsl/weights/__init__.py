"""Specialises a Program for parameters whose values never change: folds them, and chooses their layouts."""
