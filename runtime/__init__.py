"""Compiles, caches, loads and runs what the code generator planned."""
