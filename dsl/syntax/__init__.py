"""The grammar of `.akg`, and the tree that it parses into."""
