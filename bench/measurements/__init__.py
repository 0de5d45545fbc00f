"""The sections of the benchmark. Each module measures one thing and prints its table."""
