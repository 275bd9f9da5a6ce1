"""Recipes: the settings of a run, and the packaged ones."""
