"""Rewrites of the graph that keep every result within the contract."""
