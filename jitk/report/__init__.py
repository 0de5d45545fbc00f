"""Presents what `explain` says, for a terminal, a notebook and a program."""
