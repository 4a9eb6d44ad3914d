"""Triggers for Elasticsearch and OpenSearch."""
