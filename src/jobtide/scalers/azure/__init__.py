"""Azure's queues, blobs and pipelines."""
