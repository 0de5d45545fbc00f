"""The tensor graph: its nodes, index maps, printer and reference interpreter."""
