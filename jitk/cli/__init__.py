"""The `jitk` command."""
