"""Push metrics to an OpenTelemetry collector."""
