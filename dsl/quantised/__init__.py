"""Turns sums of products of quantised values into dot products on words."""
