"""The loop IR: the loops inside a tile operation, and the passes that shape them for a CPU's vectors."""
