"""The last stage: kernels and launches are bound to memory."""
