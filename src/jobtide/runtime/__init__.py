"""What every layer needs one of: clock, retry, tasks, waking, limits and redaction."""
