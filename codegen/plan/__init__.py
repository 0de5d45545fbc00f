"""Binds kernels and launches to memory, as the last stage."""
