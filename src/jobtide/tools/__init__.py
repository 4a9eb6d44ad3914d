"""What the commands other than `operator` and `run` do."""
