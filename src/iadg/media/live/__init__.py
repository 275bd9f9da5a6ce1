"""Frames from cameras and network addresses."""
