"""Reverse-mode differentiation, as more nodes in the graph that is being traced."""
