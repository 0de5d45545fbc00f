"""Raises a region's statements to a graph, so that a loop gets the kernels that its array spelling would get."""
