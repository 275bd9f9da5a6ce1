"""Judging an uploaded picture or video."""
