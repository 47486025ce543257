"""The walk over statements and expressions. These modules are mutually recursive, as the grammar is."""
