"""Google Cloud's Pub/Sub and Storage."""
