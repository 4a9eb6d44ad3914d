"""Azure's queues, streams, blobs, pipelines, metrics and queries."""
