"""Runs the user's Python on stand-ins, and guards all that it reads. `capturer.py` puts the parts together."""
