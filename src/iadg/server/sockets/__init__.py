"""The WebSockets that carry camera frames, for guided checks and for streams."""
