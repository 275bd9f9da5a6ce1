"""What a run folder holds, and how its epoch and threshold are chosen."""
