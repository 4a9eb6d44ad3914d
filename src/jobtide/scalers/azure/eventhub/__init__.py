"""Azure Event Hubs: partitions over AMQP 1.0, and checkpoints in Blob Storage."""
