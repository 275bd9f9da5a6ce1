"""Guided checks in a browser that is never trusted with the result."""
