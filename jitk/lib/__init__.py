"""Holds what a compiled loop needs of Python's and NumPy's libraries, written as ordinary Python.

The tracer reads these functions as it reads a user's, so they serve every type of item and inline into their callers.
Python can run them too, which is how they are tested against the originals. They differ from a user's code in two ways.

- They are trusted. An index is never negative or out of range, and no sum or product of Python's ints leaves 64 bits,
  so neither is checked. A `raise` without an argument leaves the case to Python.
- Python cannot go on from the middle of one, unless it is a generator. So all that may need Python comes before the
  first change to an argument.
"""
