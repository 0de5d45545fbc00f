"""Algebra on the parts of a graph where it is sound. Only `algebra` and `typeset` import SymPy."""
