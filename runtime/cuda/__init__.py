"""Compiles and runs plans on NVIDIA GPUs. Only `arrays` can be imported without the extra `jitk[cuda]`."""
