"""Graph in, source text and a launch plan out. Nothing here touches files, processes or global state."""
