"""Push KEDA's metrics to an OpenTelemetry collector."""
