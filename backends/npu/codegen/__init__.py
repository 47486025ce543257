"""Tile-level MLIR for the vendor's compiler, which chooses addresses and layouts and inserts synchronisation."""
