"""From prepared frames to examples and batches."""
