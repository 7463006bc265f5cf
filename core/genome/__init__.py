"""Peak names and overlaps."""
