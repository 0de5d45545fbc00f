"""Cuts a graph into kernels and decides where each stored value lives."""
