"""Chooses the order, vector axes and tiles of each kernel, as plain data."""
