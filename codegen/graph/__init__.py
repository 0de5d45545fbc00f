"""Defines the tensor graph: its nodes, index maps, printer and reference interpreter."""
