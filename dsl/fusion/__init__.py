"""Which statements share a kernel, and the simplifications that come before scheduling."""
