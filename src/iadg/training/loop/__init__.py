"""The training loop, and the hardware that it runs on."""
