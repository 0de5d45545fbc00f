"""Turns a graph into source text and a launch plan. Nothing here touches files, processes or global state."""
