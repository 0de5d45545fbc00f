"""Treats a region as a function of arrays, and makes others from it: its derivatives, and a batch of it."""
