"""Compiles and runs plans on NVIDIA GPUs. NVIDIA's packages are imported only once they are needed."""
