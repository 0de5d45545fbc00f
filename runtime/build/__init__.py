"""From C to machine code: the compiler, the disk cache and the loader."""
