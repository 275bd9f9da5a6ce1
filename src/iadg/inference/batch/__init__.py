"""Many inputs at once, and annotated copies of them."""
