"""Explicit loops, loads, stores and accumulators."""
