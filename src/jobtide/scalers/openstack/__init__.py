"""OpenStack's object store and metrics."""
