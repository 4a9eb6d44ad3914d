"""Cassandra, and other servers of CQL."""
