"""Building Graphs, printing them as `.akg`, and expanding them to Programs."""
