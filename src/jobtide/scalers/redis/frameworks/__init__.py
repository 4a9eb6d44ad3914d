"""Task frameworks that keep their queues in Redis."""
