"""Transforms a traced function into its derivatives, or into the same function for a batch."""
