"""A region as a function of arrays, and the functions that follow from it: its derivatives, and a batch of it."""
