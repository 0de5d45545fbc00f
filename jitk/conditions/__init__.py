"""Finds which operations met a floating-point condition, and does what the caller wants done about it."""
