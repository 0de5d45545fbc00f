"""Holds the entries of `capture/entries.py`: what jitk knows of each library whose objects it takes apart."""
