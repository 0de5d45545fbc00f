"""Runs programs on the CPU: the executor, its thread pool and its memory."""
