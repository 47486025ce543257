"""The native code around kernels: the thread pool, the launcher, and the entry from Python."""
