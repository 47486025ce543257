"""Proves that subscripts are in bounds, that elements are written before they are read, and that no writes race."""
