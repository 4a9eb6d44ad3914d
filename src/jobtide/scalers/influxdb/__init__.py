"""The InfluxDB trigger."""
