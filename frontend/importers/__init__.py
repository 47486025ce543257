"""Tables from other frameworks' operators to Graphs."""
