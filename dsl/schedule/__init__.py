"""The polyhedral scheduler: from groups of statements to Kernels."""
