"""The intermediate forms: a Program says what to compute, and a Module of Kernels says how."""
