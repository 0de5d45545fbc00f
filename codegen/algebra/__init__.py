"""Applies algebra to the parts of a graph where it is sound. Only `search` and `typeset` import SymPy."""
