"""Batch builds: every kernel under some paths, for several targets, into a directory that can be shipped."""
