"""People before a running camera, and a verdict on each."""
