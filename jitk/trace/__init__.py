"""Defines the stand-ins for arrays and numbers, and the trace that turns what is done to them into graphs."""
