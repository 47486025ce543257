"""The CPU backend: SIMD code through llvmlite."""
