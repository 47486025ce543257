"""What `akg explain` shows: facts drawn from a Trace, as text, JSON or one HTML page."""
