"""One call: look up a replay, else trace, else run NumPy."""
