"""Splunk's search API, and Splunk Observability Cloud."""
