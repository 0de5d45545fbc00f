"""Holds the entry for pandas. Start at `entry.py`."""
