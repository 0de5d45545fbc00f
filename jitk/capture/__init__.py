"""Runs the user's Python so that all it reads is guarded and all it changes is seen."""
