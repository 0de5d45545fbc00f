"""Rewrites the graph in ways that keep every result within the contract."""
