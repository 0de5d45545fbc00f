"""Fuses between launches: a chain of kernels takes one tile at a time, while it is in cache."""
