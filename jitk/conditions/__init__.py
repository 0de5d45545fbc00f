"""Floating-point conditions: which operations met one, and what the caller wants done about it."""
