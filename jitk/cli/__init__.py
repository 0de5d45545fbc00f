"""Implements the `jitk` command."""
