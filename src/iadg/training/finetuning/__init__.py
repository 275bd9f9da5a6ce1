"""Fine-tuning a model file on a few recordings."""
