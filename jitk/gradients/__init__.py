"""Transforms of a traced function: its derivatives, and the same function for a batch."""
