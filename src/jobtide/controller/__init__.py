"""What every kind shares: the loop, status and events."""
