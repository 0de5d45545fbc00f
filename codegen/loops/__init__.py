"""Lowers kernels to explicit loops, loads, stores and accumulators."""
