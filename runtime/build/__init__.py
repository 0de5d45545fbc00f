"""Turns C into machine code, with the compiler, the disk cache and the loader."""
