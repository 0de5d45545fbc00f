"""From a graph to a loaded program, for each kind of device."""
