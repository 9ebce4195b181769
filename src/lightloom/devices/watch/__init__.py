"""Following telemetry, and serving risk to Prometheus."""
