"""Dispatches one call: looks up a replay, else traces, else runs NumPy."""
