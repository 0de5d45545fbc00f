"""Prints loops as C with GCC and Clang vector extensions."""
