"""Do the work of `pause`, `resume`, `retry` and `start`, with the user's own rights."""
