"""OpenTelemetry: the listener that makes spans and metrics, and sending them from sayso's own processes."""
