"""Reverse-mode differentiation, from Program to Program."""
