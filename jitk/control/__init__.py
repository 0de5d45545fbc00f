"""Loops and branches: the source of a function is interpreted on stand-ins, into a region."""

# The global that hooked code calls before each loop.
LOOP_HOOK = "<jitk loop>"
