"""OpenTelemetry spans and metrics: `Guard(listeners=[Telemetry()])`."""

from sayso._telemetry.listener import Telemetry

__all__ = ["Telemetry"]
