"""Whether a picture or video file is whole."""
