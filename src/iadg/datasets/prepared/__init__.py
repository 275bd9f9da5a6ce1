"""Face patches that are extracted once and kept on disk."""
