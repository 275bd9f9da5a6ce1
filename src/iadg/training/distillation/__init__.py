"""Builds the bundled models: two small networks learn the features of a frozen DINOv2-base."""
