"""Holds the entry for xarray. Start at `entry.py`."""
