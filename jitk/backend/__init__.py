"""Turns a graph into a loaded program, for each kind of device."""
